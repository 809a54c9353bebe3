/* What a C extension may do. Each block is large enough to have its stack taken. */
#include <pthread.h>
#include <stdlib.h>

static void allocate(void)
{
    void *volatile block = malloc(1 << 19);
    free(block);
}

void allocate_for_ever(void)
{
    for (;;)
        allocate();
}

void *PyInterpreterState_Main(void);
void *PyThreadState_New(void *interpreter);
void PyThreadState_Delete(void *state);

static void *delete_state(void *state)
{
    PyThreadState_Delete(state);
    return NULL;
}

static void *lose_state(void *unused)
{
    void *state = PyThreadState_New(PyInterpreterState_Main());
    pthread_t other;
    pthread_create(&other, NULL, delete_state, state);
    pthread_join(other, NULL);
    allocate();
    return unused;
}

/* With PYTHONMALLOC=debug, the deleted state is filled with rubbish. */
void allocate_with_a_deleted_state(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, lose_state, NULL);
    pthread_join(thread, NULL);
}
