/* Subscribes to the same XPTI trace points as launchtrace, and does nothing. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

static void ignore(void) {}

void xptiTraceInit(unsigned major, unsigned minor, const char *version, const char *name) {
    void *dispatcher = dlopen("libxptifw.so", RTLD_LAZY);
    uint8_t (*register_stream)(const char *) = dlsym(dispatcher, "xptiRegisterStream");
    int (*register_callback)(uint8_t, uint16_t, void (*)(void)) = dlsym(dispatcher, "xptiRegisterCallback");
    const uint16_t graph[] = {4, 6, 10, 11, 0}, calls[] = {28, 29, 0}, none[] = {0};
    for (const uint16_t *point = !strcmp(name, "sycl") ? graph : !strcmp(name, "ur.call") ? calls : none; *point; point++)
        register_callback(register_stream(name), *point, ignore);
}

void xptiTraceFinish(const char *name) {}
