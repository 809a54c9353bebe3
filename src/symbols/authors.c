#include "symbols/authors.h"

#include <ctype.h>

#include "base/text.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const char *const package_folders[] = { "/site-packages/", "/dist-packages/", "/.eggs/",
                                               "/__pypackages__/", NULL };

static const char *const frameworks[] = { "IPython",
                                          "PIL",
                                          "_pytest",
                                          "absl",
                                          "accelerate",
                                          "anyio",
                                          "click",
                                          "cloudpickle",
                                          "cupy",
                                          "cv2",
                                          "dask",
                                          "datasets",
                                          "debugpy",
                                          "deepspeed",
                                          "dill",
                                          "distributed",
                                          "fastapi",
                                          "fire",
                                          "flask",
                                          "flax",
                                          "gunicorn",
                                          "h5py",
                                          "hydra",
                                          "ipykernel",
                                          "ipykernel_launcher",
                                          "jax",
                                          "joblib",
                                          "jupyter_client",
                                          "jupyter_core",
                                          "keras",
                                          "lightning",
                                          "matplotlib",
                                          "mpi4py",
                                          "multiprocess",
                                          "numba",
                                          "numpy",
                                          "pandas",
                                          "pkg_resources",
                                          "pluggy",
                                          "polars",
                                          "pyarrow",
                                          "pytest",
                                          "pytorch_lightning",
                                          "ray",
                                          "scipy",
                                          "sklearn",
                                          "starlette",
                                          "submitit",
                                          "tensorflow",
                                          "torch",
                                          "torchaudio",
                                          "torchvision",
                                          "tornado",
                                          "tqdm",
                                          "traitlets",
                                          "transformers",
                                          "triton",
                                          "typer",
                                          "uvicorn",
                                          "wandb",
                                          "xarray",
                                          NULL };

static const char *const typed_at_a_prompt[] = {
    "<stdin>", "<console>", "<python-input-", "<ipython-input-", "<cell", "<command-", NULL
};

static const char *const generated_files[] = { "/torchinductor_", "/.triton/",
                                               "/__autograph_generated_file", NULL };

/* Each is followed by anything but a letter. */
static const char *const runtime_modules[] = {
    "ld",          "libasan",     "libc",         "libdl",       "libflang",   "libgcc",
    "libgfortran", "libgomp",     "libifcore",    "libifcoremt", "libiomp",    "libjemalloc",
    "libm",        "libmimalloc", "libnvf",       "libomp",      "libpthread", "libpython",
    "librt",       "libstdc",     "libtbbmalloc", "libtcmalloc", "libucm",     "linux-vdso",
    "python",      NULL
};

/* Libraries that users build themselves, or find in any folder of a cluster. */
static const char *const library_modules[] = {
    "libarrow", "libblas",     "libboost_",    "libc10",      "libcublas",     "libcuda",
    "libcudnn", "libcufft",    "libfabric",    "libffi",      "libfftw",       "libgsl",
    "libhdf5",  "libhwloc",    "libkokkos",    "liblapack",   "libmkl_",       "libmpi",
    "libnccl",  "libnetcdf",   "libopen-",     "libopenblas", "libopencv_",    "libpetsc",
    "libpmix",  "libprotobuf", "libscalapack", "libtbb",      "libtensorflow", "libtorch",
    "libucp",   "libucs",      "libuct",       "libz.",       "libzstd",       "mca_",
    NULL
};

static const char *const system_folders[] = {
    "/bin/",          "/lib/",       "/lib64/",    "/sbin/",
    "/usr/bin/",      "/usr/lib",    "/usr/sbin/", "/usr/local/cuda",
    "/usr/local/lib", "/opt/cray/",  "/opt/hpcx/", "/opt/intel/",
    "/opt/nvidia/",   "/opt/rh/",    "/opt/rocm",  "/cvmfs/",
    "/gnu/store/",    "/nix/store/", NULL
};

/* Of these, only what is in a folder named lib is somebody else's. */
static const char *const prefixes_of_managers[] = { "conda",   "mamba",       "miniforge", "/envs/",
                                                    "/spack/", "/easybuild/", "/.pixi/",   NULL };

static const char *const runtime_sources[] = { "/include/c++/",
                                               "/libstdc++-v3/",
                                               "/libgfortran/",
                                               "/libgcc/",
                                               "/sysdeps/",
                                               "/lib/gcc/",
                                               "/lib/clang/",
                                               "/include/bits/",
                                               "/include/python3",
                                               "/Include/cpython/",
                                               "/rustc/",
                                               "<built-in>",
                                               NULL };

static const char *const library_sources[] = { "/usr/include/",     "/usr/local/include/",
                                               "/usr/local/cuda",   "/boost/",
                                               "/Eigen/",           "/pybind11/",
                                               "/nanobind/",        "/absl/",
                                               "/nlohmann/",        "/thrust/",
                                               "/xtensor/",         "/armadillo_bits/",
                                               "/include/fmt/",     "/include/ATen/",
                                               "/include/c10/",     "/include/torch/",
                                               "/third_party/",     "/third-party/",
                                               "/thirdparty/",      "/3rdparty/",
                                               "/_deps/",           "/vendor/",
                                               "/vcpkg_installed/", "/.conan",
                                               "/.cargo/registry/", NULL };

static const char *const runtime_functions[] = { "std::",   "__gnu_cxx::", "operator new",
                                                 "__libc_", "__cxa_",      "_gfortran_",
                                                 "__Pyx_",  "__rust_",     NULL };

static const char *const library_functions[] = {
    "boost::", "Eigen::", "pybind11::", "nanobind::", "absl::",   "nlohmann::", "thrust::",
    "fmt::",   "at::",    "c10::",      "torch::",    "Kokkos::", "arma::",     NULL
};

static const char *const interpreter_functions[] = { "PyMem_",
                                                     "_PyMem_",
                                                     "PyEval_",
                                                     "_PyEval_EvalFrameDefault",
                                                     "PyObject_Malloc",
                                                     "_PyObject_Malloc",
                                                     "_PyObject_Calloc",
                                                     "_PyObject_Realloc",
                                                     "_PyObject_MakeTpCall",
                                                     NULL };

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (fl_starts_with(text, *prefixes))
            return true;
    return false;
}

static bool contains_any(const char *text, const char *const *parts)
{
    for (; *parts; parts++)
        if (strstr(text, *parts))
            return true;
    return false;
}

/* The rest of the path from its package's name on, or NULL. */
static const char *package_of(const char *path)
{
    for (const char *const *folder = package_folders; *folder; folder++) {
        const char *found = strstr(path, *folder);
        if (found)
            return found + strlen(*folder);
    }
    return NULL;
}

static size_t name_length(const char *package)
{
    return strcspn(package, "/.");
}

static bool same_name(const char *package, const char *other)
{
    return name_length(package) == name_length(other) &&
           strncmp(package, other, name_length(package)) == 0;
}

bool fl_same_package(const char *file, const char *other)
{
    const char *package = package_of(file), *others = package_of(other);
    return package && others && same_name(package, others);
}

static bool is_framework(const char *package)
{
    for (const char *const *name = frameworks; *name; name++)
        if (*package == **name && same_name(package, *name))
            return true;
    return false;
}

/* Installed, or in the folder where the interpreter was built. */
static bool is_standard_python(const char *file)
{
    const char *built = strstr(file, "/Lib/"), *name = strcasestr(file, "python");
    return strstr(file, "/lib/python3") || strstr(file, "/lib64/python3") ||
           (built && name && name < built);
}

/* A script that pip wrote into PREFIX/bin calls a package in PREFIX/lib, or the parser of its
 * options, which may be installed elsewhere. */
static bool is_console_script(const struct fl_location *location, const struct fl_location *callee)
{
    size_t folder = (size_t)(fl_base_name(location->file) - location->file), bin = strlen("/bin/");
    if (!callee || folder < bin || !fl_starts_with(location->file + folder - bin, "/bin/") ||
        strcmp(location->function, "<module>") != 0)
        return false;
    const char *package = package_of(callee->file);
    return fl_starts_with(callee->file, "<frozen ") ||
           (package && starts_with_any(package, LIST("click/", "typer/"))) ||
           (strncmp(callee->file, location->file, folder - bin) == 0 &&
            fl_starts_with(callee->file + folder - bin, "/lib"));
}

/* Dataclasses and named tuples compile their methods from strings, and multiprocessing starts its
 * workers with python -c. */
static enum fl_author author_of_string(const struct fl_location *location,
                                       const struct fl_location *callee)
{
    bool starts_worker = callee && strstr(callee->file, "/multiprocessing/") &&
                         starts_with_any(callee->function, LIST("spawn_main", "main"));
    return starts_worker || fl_starts_with(location->function, "__") ? FL_AUTHOR_GLUE
                                                                     : FL_AUTHOR_USER_WITHOUT_FILE;
}

enum fl_author fl_python_author(const struct fl_location *location,
                                const struct fl_location *callee)
{
    const char *file = location->file, *package = package_of(file);
    if (!*file)
        return FL_AUTHOR_NOBODY;
    if (strcmp(file, "<string>") == 0)
        return author_of_string(location, callee);
    if (*file == '<')
        return starts_with_any(file, typed_at_a_prompt) ? FL_AUTHOR_USER : FL_AUTHOR_GLUE;
    if (strstr(file, "/floodline/_"))
        return FL_AUTHOR_FLOODLINE;
    if (package)
        return is_framework(package) ? FL_AUTHOR_FRAMEWORK : FL_AUTHOR_PACKAGE;
    if (is_standard_python(file))
        return FL_AUTHOR_STANDARD_PYTHON;
    if (contains_any(file, generated_files) || is_console_script(location, callee))
        return FL_AUTHOR_GLUE;
    return FL_AUTHOR_USER;
}

static bool is_runtime_module(const char *name)
{
    for (const char *const *known = runtime_modules; *known; known++) {
        if (!fl_starts_with(name, *known))
            continue;
        /* "libc.so.6", "libc++.so" and "python3.12", but neither "libcells.so" nor "ld_solver". */
        const char *rest = name + strlen(*known);
        bool suffixed = *rest == '_' && strlen(*known) > strlen("librt") && *name == 'l';
        if (!isalpha((unsigned char)*rest) && (*rest != '_' || suffixed))
            return true;
    }
    return false;
}

enum fl_author fl_module_author(const char *path)
{
    const char *name = fl_base_name(path);
    if (fl_starts_with(name, "libfloodline") || strstr(path, "/floodline/_native."))
        return FL_AUTHOR_FLOODLINE;
    if (!*path || *path == '[' || is_runtime_module(name) || strstr(path, "/lib-dynload/"))
        return FL_AUTHOR_RUNTIME;
    /* The standard extensions of an interpreter that was built but not installed. */
    if (strstr(name, ".cpython-") && contains_any(path, LIST("/build/lib.linux-", "/Modules/")) &&
        contains_any(path, LIST("/cpython", "/Python-3")))
        return FL_AUTHOR_RUNTIME;
    bool managed = strstr(path, "/lib/") && contains_any(path, prefixes_of_managers);
    if (managed || package_of(path) || starts_with_any(path, system_folders) ||
        starts_with_any(name, library_modules) || contains_any(path, generated_files))
        return FL_AUTHOR_LIBRARY;
    return FL_AUTHOR_USER;
}

enum fl_author fl_native_author(const struct fl_module *module, const struct fl_location *location)
{
    enum fl_author author = fl_module_author(module->path);
    const char *function = location->function, *file = location->file;
    if (author < FL_AUTHOR_LIBRARY)
        return author;
    /* Where there is a file it decides, as the user's namespaces may have any name. */
    bool runtime = location->line ? contains_any(file, runtime_sources) ||
                                        starts_with_any(function, LIST("operator new", "__Pyx_"))
                                  : starts_with_any(function, runtime_functions) ||
                                        !strcmp(function, "_start");
    if (runtime)
        return FL_AUTHOR_RUNTIME;
    bool library = location->line
                       ? contains_any(file, library_sources) || package_of(file) ||
                             (strstr(file, "/include/") && contains_any(file, prefixes_of_managers))
                       : starts_with_any(function, library_functions);
    if (library || author == FL_AUTHOR_LIBRARY)
        return FL_AUTHOR_LIBRARY;
    return location->line ? FL_AUTHOR_USER : FL_AUTHOR_USER_WITHOUT_LINE;
}

bool fl_runs_pth_file(const struct fl_location *location)
{
    return strcmp(location->function, "addpackage") == 0 &&
           starts_with_any(fl_base_name(location->file), LIST("<frozen site>", "site.py"));
}

bool fl_is_interpreters(const char *function)
{
    return starts_with_any(function, interpreter_functions);
}
