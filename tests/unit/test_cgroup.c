#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "sources/cgroup.h"

static const char hybrid_mounts[] =
    "36 27 0:32 / /none/cg rw - tmpfs tmpfs rw,mode=755\n"
    "37 36 0:33 / /none/cg/cpu rw shared:5 - cgroup cgroup rw,cpu\n"
    "40 36 0:36 / /none/cg/my\\040memory rw shared:7 - cgroup cgroup rw,blkio,memory\n"
    "46 36 0:42 / /none/cg/unified rw - cgroup2 cgroup2 rw\n";

static const char *locate(const char *membership, const char *mounts)
{
    static struct fl_cgroup_place place;
    char line[256];
    bool found = fl_cgroup_memory_line(membership, line, sizeof line) &&
                 fl_cgroup_locate(line, mounts, &place);
    return found ? place.folder : "";
}

static void mounts_are_resolved(void **state)
{
    (void)state;
    const char *docker = "40 36 0:36 /docker/ab /none/memory ro - cgroup cgroup rw,memory\n";
    assert_string_equal(locate("0::/a\n4:blkio,memory:/b:c\n1:cpu:/d\n", hybrid_mounts),
                        "/none/cg/my memory/b:c");
    assert_string_equal(locate("1:name=memory2:/d\n0::/a/b\n", hybrid_mounts),
                        "/none/cg/unified/a/b");
    assert_string_equal(locate("4:memory:/b\n0::/a\n", hybrid_mounts), "/none/cg/my memory/b");
    assert_string_equal(locate("0::/\n", hybrid_mounts), "/none/cg/unified");
    assert_string_equal(locate("0::/../outside\n", hybrid_mounts), "");
    assert_string_equal(locate("4:memory:/docker/ab/job\n", docker), "/none/memory/job");
    assert_string_equal(locate("4:memory:/docker/abc\n", docker), "");
    assert_string_equal(locate("1:cpu:/\n", hybrid_mounts), "");
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void version_2_with_the_limit_on_an_ancestor(void **state)
{
    (void)state;
    assert_int_equal(mkdir("job", 0700) | mkdir("job/step", 0700) | mkdir("job/step/x", 0700), 0);
    put("job/memory.max", "1073741824\n");
    put("job/memory.current", "900\n");
    put("job/step/memory.max", "max\n");
    put("job/step/memory.current", "800\n");
    put("job/step/memory.events", "high 0\nmax 5\noom 3\noom_kill 2\noom_group_kill 0\n");
    put("job/step/memory.pressure", "some avg10=0.00 avg60=0.00 avg300=0.00 total=1500\n");
    put("job/step/memory.stat", "anon 400\nfile 350\nshmem 50\ninactive_anon 9\n"
                                "inactive_file 200\nactive_file 100\nslab_reclaimable 7\n");
    struct fl_cgroup_place place;
    struct fl_cgroup cgroup;
    struct fl_cgroup_detail detail;
    assert_true(fl_cgroup_locate("0::/job/step/x", "1 0 0:1 / . rw - cgroup2 none rw\n", &place));
    assert_false(fl_cgroup_open(&cgroup, &place));

    assert_true(fl_cgroup_ascend(&place) && fl_cgroup_open(&cgroup, &place));
    fl_cgroup_read_detail(&cgroup, &detail);
    assert_int_equal(fl_cgroup_limit(&cgroup), FL_UNKNOWN);
    assert_int_equal(fl_cgroup_peak(&cgroup), FL_UNKNOWN);
    assert_int_equal(fl_cgroup_oom_kills(&cgroup), 2);
    assert_int_equal(detail.cache, 307);
    assert_int_equal(detail.shmem, 50);
    assert_int_equal(detail.stall, 1500000);
    assert_int_equal(detail.limit_hits, 5);
    fl_cgroup_close(&cgroup);

    assert_true(fl_cgroup_ascend(&place) && fl_cgroup_open(&cgroup, &place));
    assert_int_equal(fl_cgroup_limit(&cgroup), FL_GIB);
    fl_cgroup_close(&cgroup);
    assert_true(fl_cgroup_ascend(&place));
    assert_false(fl_cgroup_ascend(&place));
}

static void version_1_tells_of_a_hidden_ancestors_limit(void **state)
{
    (void)state;
    put("memory.limit_in_bytes", "9223372036854771712\n");
    put("memory.usage_in_bytes", "800\n");
    put("memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n");
    put("memory.stat", "rss 1\nhierarchical_memory_limit 1073741824\n");
    struct fl_cgroup_place place;
    struct fl_cgroup cgroup;
    assert_true(fl_cgroup_locate("4:memory:/pod", "1 0 0:1 /pod . ro - cgroup x memory\n", &place));
    assert_true(fl_cgroup_open(&cgroup, &place));
    assert_int_equal(fl_cgroup_limit(&cgroup), FL_GIB);
    assert_int_equal(fl_cgroup_oom_kills(&cgroup), 3);
    fl_cgroup_close(&cgroup);
}

static int remove_entry(const char *path, const struct stat *entry, int kind, struct FTW *walk)
{
    (void)entry, (void)kind, (void)walk;
    return remove(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mounts_are_resolved),
        cmocka_unit_test(version_2_with_the_limit_on_an_ancestor),
        cmocka_unit_test(version_1_tells_of_a_hidden_ancestors_limit),
    };
    char folder[] = "/tmp/floodline-test-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder))
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return failed;
}
