// Functions of floats, for drivers whose own are slow. elementary.py prints those that a kernel
// calls, with N as the width of its vectors. Only sin and cos branch, and each passes a NaN on.
// Most polynomials are minimax fits, rounded to float one coefficient at a time.

// exp(x) = 2^n exp(r), where n = rint(x / ln 2) and r = x - n ln 2 is small.
floatN exp_floatN(floatN x)
{
    x = x < -120.0f ? -120.0f : x;
    x = x > 89.0f ? 89.0f : x;
    // Adding this rounds to a whole number, and leaves n + 254 in the low bits.
    const float rounder = 0x1.8p23f + 254.0f;
    const floatN rounded = fma(x, M_LOG2E_F, rounder), n = rounded - rounder;
    const floatN r = fma(n, 1.9046542e-9f, fma(n, -M_LN2_F, x));  // ln 2 in two parts
    floatN p = fma(r, 0.0013820742f, 0.008368676f);
    p = fma(fma(fma(p, r, 0.041668266f), r, 0.16666521f), r, 0.49999994f);
    p = fma(fma(p, r, 1.0f), r, 1.0f);
    // 2^n may be no float, so it is applied in two halves, each made from its exponent's bits.
    const uintN both = as_uintN(rounded), first = both >> 1;
    return p * as_floatN(first << 23) * as_floatN((both - first) << 23);
}

// expm1(x) = 2^n expm1(r) + (2^n - 1), where n = rint(x / ln 2) and r = x - n ln 2 is small.
floatN expm1_floatN(floatN x)
{
    x = x < -20.0f ? -20.0f : x;
    x = x > 89.0f ? 89.0f : x;
    // Adding this rounds to a whole number, and leaves the exponent of 2^n / 2 in the low bits.
    const float rounder = 0x1.8p23f + 126.0f;
    const floatN rounded = fma(x, M_LOG2E_F, rounder), n = rounded - rounder;
    const floatN r = fma(n, 1.9046542e-9f, fma(n, -M_LN2_F, x));  // ln 2 in two parts
    floatN p = fma(r, 0.0013870646f, 0.008366259f);
    p = fma(fma(fma(p, r, 0.041667435f), r, 0.16666546f), r, 0.49999997f);
    const floatN half_scale = as_floatN(as_uintN(rounded) << 23);  // 2^n itself may overflow.
    const floatN result = 2.0f * fma(half_scale, fma(p, r * r, r), half_scale - 0.5f);
    return fabs(x) < 0x1p-25f ? x : result;
}

// tanh(x) = e / (e + 2), where e = expm1(2x). From 10 on it rounds to 1.
floatN tanh_floatN(floatN x)
{
    const floatN t = fabs(x) > 10.0f ? 10.0f : fabs(x);
    const floatN e = expm1_floatN(2.0f * t);
    return copysign(e / (e + 2.0f), x);
}

// erf(x) = 1 - exp(-x p(x)), for a polynomial p. From 4 on it rounds to 1.
floatN erf_floatN(floatN x)
{
    const floatN t = fabs(x) > 4.0f ? 4.0f : fabs(x);
    floatN p = fma(t, 3.5163932e-5f, -0.00034571663f);
    p = fma(fma(fma(p, t, 0.0011667548f), t, 0.00030320455f), t, -0.019376636f);
    p = fma(fma(fma(p, t, 0.10282845f), t, 0.6366152f), t, 1.1283792f);
    return copysign(expm1_floatN(-t * p), x);
}

// erfc(x) = exp(-x^2) u p(u), where u = 1 / (1 + 3x / 8), and erfc(-x) = 2 - erfc(x).
floatN erfc_floatN(floatN x)
{
    const floatN t = fabs(x) > 11.0f ? 11.0f : fabs(x);
    const floatN u = 1.0f / fma(t, 0.375f, 1.0f);
    floatN p = fma(fma(u, 0.061427448f, -0.28680557f), u, 0.43134585f);
    p = fma(fma(fma(p, u, -0.22824222f), u, 0.27293664f), u, 0.1218327f);
    p = fma(fma(fma(p, u, 0.20523137f), u, 0.21066096f), u, 0.21161282f);
    // exp magnifies the rounding of the square, so that is put back.
    const floatN square = t * t, excess = fma(-t, t, square);
    const floatN tail = fma(u, excess, u) * p * exp_floatN(-square);
    return x < 0.0f ? 2.0f - tail : tail;
}

// log(x) = n ln 2 + log(1 + f), where x = 2^n (1 + f) and 1 + f is within a factor sqrt(2) of 1.
floatN log_floatN(floatN x)
{
    const uintN bits = as_uintN(x < FLT_MIN ? x * 0x1p23f : x);  // Denormals are scaled up.
    const intN exponent = as_intN(bits - as_uint(M_SQRT1_2_F)) >> 23;
    const floatN f = as_floatN(bits - (as_uintN(exponent) << 23)) - 1.0f;
    const floatN n = convert_floatN(exponent) - (x < FLT_MIN ? (floatN)23.0f : 0.0f);
    floatN p = fma(fma(f, -0.076233976f, 0.12908787f), f, -0.13244627f);
    p = fma(fma(fma(p, f, 0.14181177f), f, -0.16608764f), f, 0.20002002f);
    p = fma(fma(fma(p, f, -0.250016f), f, 0.33333325f), f, -0.49999988f);
    const floatN result = fma(n, M_LN2_F, fma(p, f * f, n * -1.9046542e-9f) + f);
    const floatN special = x == 0.0f ? -INFINITY : x < 0.0f ? NAN : x;
    return x > 0.0f && x < INFINITY ? result : special;
}

// log1p(x) = log(1 + x), with a first-order term for what the sum lost in rounding.
floatN log1p_floatN(floatN x)
{
    const floatN sum = 1.0f + x, lost = x - (sum - 1.0f);
    const floatN result = log_floatN(sum) + (x > -1.0f && x < INFINITY ? lost / sum : 0.0f);
    return sum == 1.0f ? x : result;
}

// sin(x + shift pi) = (-1)^n sin(r), where n = rint(x / pi + shift) and r = x - (n - shift) pi.
floatN wave_floatN(floatN x, float shift)
{
    // Adding this rounds to a whole number, and leaves it in the low bits.
    const float rounder = 0x1.8p23f;
    const floatN rounded = fma(x, M_1_PI_F, shift) + rounder, n = rounded - rounder - shift;
    // pi is in three parts.
    const floatN r = fma(n, 3.430249e-15f, fma(n, 8.742278e-8f, fma(n, -M_PI_F, x)));
    const floatN z = r * r;
    floatN p = fma(fma(z, 1.0f / 6227020800, -1.0f / 39916800), z, 1.0f / 362880);  // Taylor's
    p = fma(fma(fma(p, z, -1.0f / 5040), z, 1.0f / 120), z, -1.0f / 6);
    return as_floatN(as_uintN(fma(p * z, r, r)) ^ (as_uintN(rounded) << 31));
}

// Large angles need more digits of pi, so they go to the driver: the huge ones apart from the rest.
floatN sin_floatN(floatN x)
{
    const floatN small = x == 0.0f ? x : wave_floatN(x, 0.0f);
    if (!any(fabs(x) > 0x1p15f ? (intN)-1 : 0)) return small;
    const floatN large = fabs(x) < 0x1p23f ? sin(fabs(x) < 0x1p23f ? x : 0.0f) : sin(x);
    return fabs(x) > 0x1p15f ? large : small;
}

// cos(x) = sin(x + pi / 2). Large angles go to the driver: the huge ones apart from the rest.
floatN cos_floatN(floatN x)
{
    const floatN small = wave_floatN(x, 0.5f);
    if (!any(fabs(x) > 0x1p15f ? (intN)-1 : 0)) return small;
    const floatN large = fabs(x) < 0x1p23f ? cos(fabs(x) < 0x1p23f ? x : 0.0f) : cos(x);
    return fabs(x) > 0x1p15f ? large : small;
}
