/* Jobs that hang, and one that only looks so. A comment names the line where each is stuck. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t locks[2] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
static pthread_barrier_t both_hold;

static void *take_both(void *first)
{
    pthread_mutex_t *second = first == locks ? locks + 1 : locks;
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_hold);
    pthread_mutex_lock(second); /* c_mutexes */
    return NULL;
}

static int cross_mutexes(void)
{
    pthread_t threads[2];
    pthread_barrier_init(&both_hold, NULL, 2);
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, take_both, &locks[i]);
    return pthread_join(threads[0], NULL);
}

static int fill_pipe(void)
{
    static char bytes[1 << 20];
    int ends[2];
    if (pipe(ends))
        return 1;
    if (fork() == 0)
        return write(ends[1], bytes, sizeof bytes) < 0; /* c_pipe */
    return wait(NULL) < 0;
}

static void *keep_printing(void *unused)
{
    while (dprintf(STDOUT_FILENO, "still here\n") > 0)
        usleep(300000);
    return unused;
}

static int join_printer(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, keep_printing, NULL);
    for (int step = 0; step < 20; step++) {
        dprintf(STDOUT_FILENO, "step %d\n", step);
        usleep(50000);
    }
    return pthread_join(thread, NULL);
}

int main(int count, char **words)
{
    if (count < 2)
        return 2;
    if (strcmp(words[1], "c_printer") == 0)
        return join_printer();
    return strcmp(words[1], "c_mutexes") == 0 ? cross_mutexes() : fill_pipe();
}
