// A job that uses NVIDIA's C++ interface.
#include <nvtx3/nvtx3.hpp>

struct solver {
    static constexpr char const *name{ "solver" };
};

static void iterate()
{
    NVTX3_FUNC_RANGE_IN(solver);
    nvtx3::scoped_range range{ "smooth", nvtx3::rgb{ 1, 2, 3 }, nvtx3::payload{ 7 } };
}

int main()
{
    nvtx3::unique_range_in<solver> whole{ L"solve" };
    for (int i = 0; i < 3; i++)
        iterate();
    nvtx3::mark("converged");
}
