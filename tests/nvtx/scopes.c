/* A job with scopes on several threads and in a fork. It fails if one of them changes errno. */
#include <dlfcn.h>
#include <errno.h>
#include <floodline.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t together;

static void step(void)
{
    errno = EDOM;
    {
        FLOODLINE_SCOPE("step");
        floodline_begin("solve");
        floodline_mark("converged");
        floodline_end();
    }
    if (errno != EDOM || dlerror())
        abort();
}

static void *work(void *unused)
{
    pthread_barrier_wait(&together);
    step();
    floodline_end(); /* one too many */
    return unused;
}

int main(void)
{
    pthread_t threads[4];
    pthread_barrier_init(&together, NULL, 4);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);

    floodline_begin("around the fork");
    pid_t child = fork();
    step();
    floodline_end();
    int status = 0;
    if (child > 0)
        waitpid(child, &status, 0);
    return status != 0;
}
