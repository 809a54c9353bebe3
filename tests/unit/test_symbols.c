#include "recording_fixture.h"

#include <link.h>

#include "base/io.h"
#include "symbols/backlog.h"
#include "symbols/demangle.h"
#include "symbols/elf_file.h"

static void names_are_spelled_as_their_authors_would(void **state)
{
    (void)state;
    static const char *const examples[][2] = {
        { "_ZNSt6vectorIiSaIiEE17_M_realloc_insertIJRKiEEEvN9__gnu_cxx17__normal_iteratorIPiS1_"
          "EEDpOT_",
          "std::vector::_M_realloc_insert" },
        { "_ZN12_GLOBAL__N_14loadEv.constprop.0", "load" },
        { "_ZZ4mainENKUlvE_clEv", "main::{lambda}::operator()" },
        { "_ZZNK3App3runEvENKUliE0_clEi", "App::run::{lambda}::operator()" },
        { "_Znam", "operator new[]" },
        { "_ZlsIiERSoS0_RK3BoxIT_E", "operator<<" },
        { "_ZNK3BoxIiEltERKS0_", "Box::operator<" },
        { "_ZN3Box4nameB5cxx11Ev", "Box::name" },
        { "_ZN3BoxD2Ev", "Box::~Box" },
        { "_ZN3app4grow17h0123456789abcdefE", "app::grow" },
        { "emplace<int, std::pair<int, int> >", "emplace" },
        { "__grid_MOD_refine", "grid::refine" },
        { "grid_mp_refine_", "grid::refine" },
        { "_QMgridPrefine", "grid::refine" },
        { "solve._omp_fn.0", "solve" },
        { "memcpy@@GLIBC_2.14", "memcpy" },
        { "use_mp_pool", "use_mp_pool" },
        { "main.run", "main.run" },
        { "_Zbroken", "_Zbroken" },
        { "a<b", "a" },
        { "", "" },
    };
    for (size_t i = 0; i < FL_COUNT(examples); i++) {
        struct fl_buffer name = { 0 };
        fl_demangle(&name, examples[i][0]);
        assert_string_equal(fl_buffer_text(&name), examples[i][1]);
        fl_buffer_free(&name);
    }
}

static int note_bias(struct dl_phdr_info *program, size_t size, void *bias)
{
    (void)size;
    *(uintptr_t *)bias = program->dlpi_addr;
    return 1;
}

/* Whether the file says that note_bias is where it is in this program. */
static bool knows_our_function(const char *path)
{
    uintptr_t bias = 0;
    dl_iterate_phdr(note_bias, &bias);
    struct fl_frame_names names = { calloc(2, sizeof *names.items), 2 };
    names.items[1].offset = (uintptr_t)note_bias - bias + 1;
    struct fl_elf_file file;
    if (fl_elf_open(&file, path))
        fl_elf_find_symbols(&file, &names);
    fl_elf_close(&file);
    bool known = names.items[1].symbol && strcmp(names.items[1].symbol, "note_bias") == 0;
    fl_frame_names_free(&names);
    return known;
}

static void a_damaged_file_is_read_safely(void **state)
{
    (void)state;
    struct fl_buffer program = { 0 };
    assert_int_equal(fl_read_file(AT_FDCWD, "/proc/self/exe", &program, FL_GIB), 0);
    int fd = open("copy", O_RDWR | O_CREAT, 0600);
    assert_int_equal(fl_write_all(fd, program.data, program.len), 0);
    assert_true(knows_our_function("copy"));
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)program.data;
    size_t table = header->e_shnum * sizeof(Elf64_Shdr), still_known = 0;
    for (uint64_t seed = 1, random = 1; seed <= 100; seed++) {
        for (uint64_t i = 0; i < seed; i++) {
            uint64_t noise = next_random(&random);
            assert_true(pwrite(fd, &noise, 1 + noise % 4,
                               (off_t)(header->e_shoff + (noise >> 32) % table)) > 0);
        }
        still_known += knows_our_function("copy");
        assert_true(pwrite(fd, program.data + header->e_shoff, table, (off_t)header->e_shoff) > 0);
    }
    assert_in_range(still_known, 1, 99);
    assert_int_equal(mkfifo("fifo", 0600), 0);
    assert_false(knows_our_function("fifo"));
    close(fd);
    fl_buffer_free(&program);
}

static void the_users_lines_come_first_and_wait_for_room(void **state)
{
    (void)state;
    struct fl_backlog backlog = { 0 };
    struct fl_naming_request request;
    fl_backlog_add(&backlog, 1, &(struct fl_module){ "/usr/lib/libc.so.6", "ab" }, 16, 1);
    fl_backlog_add(&backlog, 1, &(struct fl_module){ "/home/u/app", "cd" }, 64, 2);
    fl_backlog_add(&backlog, 1, &(struct fl_module){ "/home/u/app", "cd" }, 32, 3);
    fl_backlog_add(&backlog, 1, &(struct fl_module){ "[vdso]", "" }, 32, 4);

    struct fl_waiting_module *app = fl_backlog_next(&backlog, FL_MIB, 0);
    fl_backlog_request(app, FL_MIB, &request);
    assert_string_equal(request.path, "/home/u/app");
    assert_true(request.count == 2 && request.offsets[0] == 32 && app->frames[0].id == 3);
    fl_backlog_settle(&backlog, app, &request, FL_NO_ROOM);

    struct fl_waiting_module *libc = fl_backlog_next(&backlog, FL_MIB, 0);
    fl_backlog_request(libc, FL_MIB, &request);
    assert_true(libc != app && request.room == 0);
    fl_backlog_fail(&backlog, libc, &request);
    assert_null(fl_backlog_next(&backlog, FL_MIB, 0));

    assert_ptr_equal(fl_backlog_next(&backlog, 2 * FL_MIB, 0), app);
    fl_backlog_request(app, 2 * FL_MIB, &request);
    fl_backlog_settle(&backlog, app, &request, FL_NAMED);
    assert_int_equal(backlog.frames, 0);
    fl_backlog_free(&backlog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_spelled_as_their_authors_would),
        IN_SCRATCH(a_damaged_file_is_read_safely),
        cmocka_unit_test(the_users_lines_come_first_and_wait_for_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
