/* embed LIBPYTHON CODE: loads Python late and privately, runs the code in two lives of it, and goes
 * on allocating after closing it. It ends holding what the second life leaked. */
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    void *python = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!python)
        return 2;
    void (*initialise)(int) = dlsym(python, "Py_InitializeEx");
    int (*run)(const char *, void *) = dlsym(python, "PyRun_SimpleStringFlags");
    int (*finalise)(void) = dlsym(python, "Py_FinalizeEx");
    for (int life = 0; life < 2; life++) {
        initialise(0);
        if ((life && run(argv[2], NULL) != 0) || finalise() != 0)
            return 1;
    }
    dlclose(python);
    for (int i = 0; i < 8; i++) {
        void *volatile block = malloc(1 << 20);
        free(block);
    }
    return 0;
}
