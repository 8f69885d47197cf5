// Every sampler. Each follows its class in diffusers, or k-diffusion where diffusers has none.
#include "sampling/planner.h"

// One call of the model for each step: single_step.c.
step_planner euler_step, ddim_step, lcm_step, tcd_step;
// Two: two_stage.c.
step_planner heun_step, dpm2_step, dpmpp_2s_step, dpmpp_sde_step;
// One, and the results of earlier steps: linear_multistep.c, dpm_solver.c and unipc.c.
step_planner lms_step, plms_step, dpm_solver_step, dpmpp_step, unipc_step;

enum {
    LIKE_EULER = FOLLOWS_MODEL | IN_K_DIFFUSION,
    LIKE_DDIM = FOLLOWS_MODEL | UNIT_VARIANCE | ENDS_AS_DDIM,
    LIKE_2M = UNIT_VARIANCE | IN_K_DIFFUSION | TAKES_SOLVER_TYPE,
    LIKE_DPM_SOLVER = UNIT_VARIANCE | TAKES_SOLVER_TYPE | TAKES_LOWER_ORDER,
    TWO_STAGE = IN_K_DIFFUSION | CALLS_MODEL_TWICE,
};

// clang-format off
const sampler SAMPLERS[] = {
    // name, label, step, usual schedule, spacing, flags, usual eta, usual and greatest order
    {"dpm++2m", "DPM++ 2M", dpmpp_step, "karras", SPACING_DISCRETE, LIKE_2M, 0, 2},
    {"dpm++2m_sde", "DPM++ 2M SDE", dpmpp_step, "exponential", SPACING_DISCRETE, LIKE_2M | TAKES_ETA, 1, 2},
    {"dpm++2m_sde_heun", "DPM++ 2M SDE Heun", dpmpp_step, "exponential", SPACING_DISCRETE,
     LIKE_2M | TAKES_ETA | SOLVES_AS_HEUN, 1, 2},
    {"dpm++3m_sde", "DPM++ 3M SDE", dpmpp_step, "exponential", SPACING_CONTINUOUS,
     IN_K_DIFFUSION | DROPS_LEAST_SIGMA | TAKES_ETA | SOLVES_AS_HEUN, 1, 3},
    {"dpm++sde", "DPM++ SDE", dpmpp_sde_step, "karras", SPACING_CONTINUOUS, TWO_STAGE | TAKES_ETA, 1},
    {"dpm++2s_a", "DPM++ 2S a", dpmpp_2s_step, "karras", SPACING_CONTINUOUS, TWO_STAGE | TAKES_ETA, 1},
    {"euler", "Euler", euler_step, "linspace", SPACING_CONTINUOUS, LIKE_EULER},
    {"euler_a", "Euler a", euler_step, "linspace", SPACING_CONTINUOUS, LIKE_EULER | TAKES_ETA, 1,
     .alias = "euler_ancestral"},
    {"heun", "Heun", heun_step, "linspace", SPACING_CONTINUOUS, LIKE_EULER | TWO_STAGE},
    {"lms", "LMS", lms_step, "linspace", SPACING_CONTINUOUS, LIKE_EULER, 0, 4, 4},
    {"dpm2", "DPM2", dpm2_step, "karras", SPACING_DPM2, TWO_STAGE | DROPS_LEAST_SIGMA},
    {"dpm2_a", "DPM2 a", dpm2_step, "karras", SPACING_DPM2, TWO_STAGE | DROPS_LEAST_SIGMA | TAKES_ETA, 1},
    {"dpm-solver", "DPM-Solver", dpm_solver_step, "linspace", SPACING_DISCRETE, LIKE_DPM_SOLVER, 0, 2, 3,
     .ends_at_floor = true},
    {"dpm-solver++", "DPM-Solver++", dpmpp_step, "linspace", SPACING_DISCRETE, LIKE_DPM_SOLVER, 0, 2, 3,
     .ends_at_floor = true},
    {"unipc", "UniPC", unipc_step, "linspace", SPACING_DISCRETE, FOLLOWS_MODEL | UNIT_VARIANCE | TAKES_LOWER_ORDER,
     0, 2, 3},
    {"ddim", "DDIM", ddim_step, "leading", SPACING_DDIM, LIKE_DDIM | TAKES_ETA},
    {"pndm", "PLMS", plms_step, "leading", SPACING_DDIM, LIKE_DDIM, .ends_at_floor = true},
    {"lcm", "LCM", lcm_step, "lcm", SPACING_DDIM, UNIT_VARIANCE},
    {"tcd", "TCD", tcd_step, "lcm", SPACING_DDIM, UNIT_VARIANCE | TAKES_ETA, 0.3, .ends_at_floor = true},
    {0},
};
// clang-format on
