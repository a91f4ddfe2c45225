/* A fuzz target aborts if its input shows a fault. libFuzzer calls it, and so do the unit tests. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
