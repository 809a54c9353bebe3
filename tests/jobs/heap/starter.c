/* Starts `printenv LD_PRELOAD` in every way, with that variable set to the argument. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAM "/usr/bin/printenv"

int main(int argc, char **argv)
{
    char *words[] = { "printenv", "LD_PRELOAD", NULL };
    setenv("LD_PRELOAD", argv[argc - 1], 1);
    for (int way = 0; way < 7; way++) {
        if (vfork() == 0) { // NOLINT(clang-analyzer-security.insecureAPI.vfork)
            way == 0   ? execv(PROGRAM, words)
            : way == 1 ? execvp(words[0], words)
            : way == 2 ? execve(PROGRAM, words, environ)
            : way == 3 ? execvpe(words[0], words, environ)
            : way == 4 ? execl(PROGRAM, words[0], words[1], NULL)
            : way == 5 ? execlp(words[0], words[0], words[1], NULL)
                       : execle(PROGRAM, words[0], words[1], NULL, environ);
            _exit(1);
        }
        wait(NULL);
    }
    posix_spawn(NULL, PROGRAM, NULL, NULL, words, environ);
    wait(NULL);
    posix_spawnp(NULL, words[0], NULL, NULL, words, environ);
    wait(NULL);
    return 0;
}
