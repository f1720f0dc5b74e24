/* A live process's memory on each NVIDIA GPU, from NVML where that library can be loaded. */
#pragma once

#include "target/target.h"

/* Fills target->gpus. It does not load NVML unless the target has loaded the CUDA driver. */
void hs_job_survey_gpus(struct hs_target *target);
