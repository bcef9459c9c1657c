#ifndef BLOCKING_H
#define BLOCKING_H

#if PRECISION == 32
typedef float real;
typedef float4 real4;
#else
#error "Set PRECISION to 32."
#endif

#define BLOCK 16               /* a group's side, in cells */
#define WPT 2                  /* a work-item's side */
#define RTS (BLOCK / WPT)      /* a group's side, in work-items */

#define CAT_(a, b) a##b
#define CAT(a, b) CAT_(a, b)
#define REPEAT_1(F, ...) F(0, __VA_ARGS__)
#define REPEAT_2(F, ...) REPEAT_1(F, __VA_ARGS__) F(1, __VA_ARGS__)
#define REPEAT(n, F, ...) CAT(REPEAT_, n)(F, __VA_ARGS__)
#define AT(base, y, x, pitch) (*((base) + (y) * (pitch) + (x)))

#endif
