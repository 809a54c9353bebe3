/* A small heat solver with scopes, a counter and a mark.
 *
 *     cc scopes.c $(pkg-config --cflags --libs floodline) -o heat
 *     floodline run -- ./heat
 *     floodline analyze
 */
#include <floodline.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CELLS = 1 << 21,
    STEPS = 40,
};

static double *make_rod(void)
{
    FLOODLINE_SCOPE("setup");
    double *rod = malloc(CELLS * sizeof *rod);
    for (int i = 0; rod && i < CELLS; i++)
        rod[i] = i % 100;
    return rod;
}

/* Returns the sum of the squared changes. */
static double relax(double *rod)
{
    FLOODLINE_SCOPE("relax");
    double residual = 0;
    for (int i = 1; i < CELLS - 1; i++) {
        double change = (rod[i - 1] + rod[i + 1]) / 2 - rod[i];
        rod[i] += change;
        residual += change * change;
    }
    return residual;
}

int main(void)
{
    double *rod = make_rod();
    if (!rod)
        return 1;

    floodline_begin("solve");
    for (int step = 1; step <= STEPS; step++) {
        double residual = relax(rod);
        floodline_counter("residual", residual);
        floodline_counter("step", step);
    }
    floodline_end();
    floodline_mark("solved");

    printf("the middle of the rod is at %.2f\n", rod[CELLS / 2]);
    free(rod);
    return 0;
}
