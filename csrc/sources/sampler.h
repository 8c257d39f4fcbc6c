/* The PM sampler runs in another process. Files in the plan's folder ask for it and answer. */
#pragma once

#include <stdbool.h>

/* `uuid` is a GPU's, in 32 hex digits. */
void sampler_request(const char *uuid);

/* Waits, some seconds at most, until that GPU is being sampled. False if it will not be. */
bool sampler_await(const char *uuid);
