/* Jobs that hang. A comment names the line where each is stuck. */
#include <pthread.h>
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

int main(int count, char **words)
{
    if (count < 2)
        return 2;
    return strcmp(words[1], "c_mutexes") == 0 ? cross_mutexes() : fill_pipe();
}
