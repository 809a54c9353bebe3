// Replaces only the two operators that all the others are meant to call.
#include <cstddef>

alignas(16) static char pool[1024];
static int calls;

void *operator new(std::size_t /*size*/)
{
    calls++;
    return pool + 512;
}

void operator delete(void * /*block*/) noexcept
{
    calls++;
}

int main()
{
    int *volatile one = new int;
    delete one;
    int *volatile many = new int[4];
    delete[] many;
    return calls == 4 ? 0 : 1;
}
