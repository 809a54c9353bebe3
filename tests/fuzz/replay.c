/* replay FILE...: runs each file through the target that its folder is named after. The paths are
 * absolute. */
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>

#include "base/io.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
    require(argc > 1 && freopen("/dev/null", "w", stdout));
    for (int i = 1; i < argc; i++) {
        struct fl_buffer input = { 0 };
        fprintf(stderr, "Replaying %s\n", argv[i]);
        require(fl_read_file(AT_FDCWD, argv[i], &input, SIZE_MAX) == 0);
        try_input(find_target(basename(dirname(argv[i]))), fl_buffer_text(&input), input.len);
        fl_buffer_free(&input);
    }
    return 0;
}
