/* GRID_SANITIZED is 1 in a build with AddressSanitizer or ThreadSanitizer, whose needs loosen a
 * worker's limits. */
#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define GRID_SANITIZED 1
#elif defined(__has_feature)
#define GRID_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define GRID_SANITIZED 0
#endif
