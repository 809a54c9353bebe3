#include "recorder/alerts/stall_grade.h"

static int waiting(const int *counts)
{
    return counts[FL_POSTURE_WAITING] + counts[FL_POSTURE_HELD] + counts[FL_POSTURE_BOUND];
}

static int all(const struct fl_scene *scene, enum fl_posture posture)
{
    return scene->principals[posture] + scene->dependents[posture];
}

/* A rank that spins in a barrier looks like one that computes. But ranks that have been stepping
 * together do not all compute for long while one rests, and one that writes a checkpoint does I/O.
 */
static enum fl_stall_grade grade_busy(const struct fl_scene *scene)
{
    const int *principals = scene->principals;
    if (!scene->rhythm)
        return scene->ranks ? FL_STALL_UNCLEAR : FL_STALL_NONE;
    if (!scene->peers || scene->dependents[FL_POSTURE_BUSY])
        return FL_STALL_UNCLEAR;
    if (principals[FL_POSTURE_BUSY] > 1 && waiting(principals))
        return scene->ranks ? FL_STALL_LIKELY : FL_STALL_UNCLEAR;
    bool all_spin = scene->ranks && (scene->frozen_busy || scene->overdue) && !waiting(principals);
    return principals[FL_POSTURE_ASLEEP] || all_spin ? FL_STALL_POSSIBLE : FL_STALL_UNCLEAR;
}

/* Some wait and some sleep. A sleeper may be about to wake. */
static enum fl_stall_grade grade_sleepers(const struct fl_scene *scene)
{
    if (!waiting(scene->principals))
        return scene->rhythm || scene->locked ? FL_STALL_UNCLEAR : FL_STALL_NONE;
    if (!scene->principals[FL_POSTURE_ASLEEP])
        return scene->rhythm && scene->main_stepped ? FL_STALL_POSSIBLE : FL_STALL_NONE;
    bool meeting = scene->peers && (scene->ranks || scene->locked);
    return meeting ? FL_STALL_POSSIBLE : scene->rhythm ? FL_STALL_UNCLEAR : FL_STALL_NONE;
}

static enum fl_stall_grade grade_waiters(const struct fl_scene *scene)
{
    int loose = all(scene, FL_POSTURE_WAITING);
    if (scene->alarmed && !scene->peers)
        return FL_STALL_POSSIBLE;
    if (!loose && !all(scene, FL_POSTURE_HELD))
        return scene->wakeable || scene->alarmed ? FL_STALL_LIKELY : FL_STALL_CERTAIN;
    if (!scene->rhythm)
        return scene->peers ? FL_STALL_POSSIBLE : FL_STALL_UNCLEAR;
    if (scene->blind && scene->main_stepped && !scene->slow_thread)
        return scene->locked ? FL_STALL_LIKELY : FL_STALL_UNCLEAR;
    if (!scene->main_stepped || scene->lone)
        return FL_STALL_UNCLEAR;
    if (scene->peers) /* they may wait for a rank on another host */
        return FL_STALL_LIKELY;
    if (scene->principals[FL_POSTURE_WAITING])
        return waiting(scene->dependents) ? FL_STALL_LIKELY : FL_STALL_POSSIBLE;
    return scene->slow_thread ? FL_STALL_POSSIBLE : FL_STALL_LIKELY;
}

enum fl_stall_grade fl_grade_scene(const struct fl_scene *scene)
{
    if (scene->principals[FL_POSTURE_OPEN])
        return FL_STALL_NONE;
    if (all(scene, FL_POSTURE_BUSY))
        return grade_busy(scene);
    if (scene->dependents[FL_POSTURE_OPEN])
        return FL_STALL_NONE;
    bool sleepers = all(scene, FL_POSTURE_ASLEEP) || !waiting(scene->principals);
    enum fl_stall_grade grade = sleepers ? grade_sleepers(scene) : grade_waiters(scene);
    bool server = (scene->serves || scene->listens) && !scene->peers;
    return server && grade ? FL_STALL_UNCLEAR : grade;
}

bool fl_scene_is_idle(const struct fl_scene *scene)
{
    if (scene->principals[FL_POSTURE_OPEN])
        return true;
    if (all(scene, FL_POSTURE_BUSY))
        return false;
    return (scene->serves && !scene->peers) ||
           (scene->dependents[FL_POSTURE_OPEN] && !scene->main_stepped);
}
