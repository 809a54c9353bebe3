/* Built with two sizes of frame, which give the same addresses and different rules. */
#ifndef ROOM
#define ROOM 256
#endif

void call_back(void (*function)(void))
{
    volatile char room[ROOM];
    room[0] = 0;
    function();
    room[1] = room[0];
}
