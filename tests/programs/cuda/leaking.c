/* Allocates at two places, as CUPTI does, for the test of the hook's cupti/leak.rs. */
#include <stddef.h>
#include <stdlib.h>

extern const char __ehdr_start[] __attribute__((visibility("hidden"))), site[] __attribute__((visibility("hidden")));

/* `leak` is `keep` with a label after the call. */
__asm__(".text; .globl leak; leak: push %rax; call malloc@PLT; site: pop %rcx; ret");

void *keep(size_t bytes) { return malloc(bytes); }

size_t release(void *block) { return free(block), 0; }

size_t site_of_leak(size_t unused) { return site - __ehdr_start; }
