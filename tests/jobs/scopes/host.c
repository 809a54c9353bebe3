/* Not linked with libfloodline. Loads and unloads a plugin that is, while a thread that is older
 * than both has used it and ends later. Usage: host PLUGIN */
#include <dlfcn.h>

#include "cases.h"

static pthread_barrier_t turn;
static void (*work)(void);

static void *use_plugin(void *unused)
{
    pthread_barrier_wait(&turn);
    work();
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    pthread_barrier_init(&turn, NULL, 2);
    for (int i = 0; i < 3; i++) {
        pthread_t thread = start_thread(use_plugin, NULL);
        void *plugin = dlopen(argv[1], RTLD_NOW);
        CHECK(plugin);
        work = (void (*)(void))dlsym(plugin, "plugin_work");
        work();
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
        dlclose(plugin);
        CHECK(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
        pthread_barrier_wait(&turn);
        pthread_join(thread, NULL);
    }
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    await_success(child);
    return 0;
}
