/* The registers of an interrupted thread, on each architecture. */
#pragma once

#include <stdint.h>
#include <ucontext.h>

#if defined(__x86_64__)
#define PROGRAM_COUNTER(context) ((uintptr_t)(context)->uc_mcontext.gregs[REG_RIP])
#define STACK_POINTER(context) ((uintptr_t)(context)->uc_mcontext.gregs[REG_RSP])
#define CALL_FIRST(context) ((context)->uc_mcontext.gregs[REG_RDI])
#define CALL_SECOND(context) ((context)->uc_mcontext.gregs[REG_RSI])
#define CALL_RESULT(context) ((context)->uc_mcontext.gregs[REG_RAX])

/* Returns to the caller, from the first instruction of a function. */
static inline void undo_call(ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    registers[REG_RIP] = *(greg_t *)registers[REG_RSP]; /* NOLINT(performance-no-int-to-ptr) */
    registers[REG_RSP] += sizeof(greg_t);
}
#else
#define PROGRAM_COUNTER(context) ((uintptr_t)(context)->uc_mcontext.pc)
#define STACK_POINTER(context) ((uintptr_t)(context)->uc_mcontext.sp)
#define CALL_FIRST(context) ((context)->uc_mcontext.regs[0])
#define CALL_SECOND(context) ((context)->uc_mcontext.regs[1])
#define CALL_RESULT(context) ((context)->uc_mcontext.regs[0])

static inline void undo_call(ucontext_t *context)
{
    context->uc_mcontext.pc = context->uc_mcontext.regs[30];
}
#endif
