// Scopes among exceptions, templates, lambdas and the lives of objects.
#include <floodline.h>
#include <stdexcept>
#include <string>
#include <thread>

struct Lasting {
    Lasting() noexcept
    {
        FLOODLINE_SCOPE("constructed");
    }
    ~Lasting()
    {
        FLOODLINE_SCOPE("destroyed");
    }
};

static Lasting global;
static thread_local Lasting local;

template <int N> static void numbered()
{
    FLOODLINE_SCOPE(("number " + std::to_string(N)).c_str());
}

struct Named {
    std::string name; // NOLINT(misc-non-private-member-variables-in-classes)
    void work() const
    {
        FLOODLINE_SCOPE(name.c_str());
        ::floodline_begin("qualified");
        ::floodline_end();
    }
};

static void fail()
{
    FLOODLINE_SCOPE("thrown through");
    throw std::runtime_error("no");
}

int main()
{
    try {
        fail();
    } catch (const std::runtime_error &) {
        numbered<1>();
        numbered<2>();
    }
    Named{ "member" }.work();
    const char *name = "captured";
    std::thread([name] {
        FLOODLINE_SCOPE(name);
        FLOODLINE_SCOPE("lambda");
        (void)&local;
    }).join();
}
