// Functions that work in double, printed as those of elementary.cl are. The polynomials are Taylor
// series, so each coefficient can be read off.

// Splits x into 2^n m, with m within a factor sqrt(2) of 1, and gives m.
doubleN split_doubleN(doubleN x, doubleN *n)
{
    const ulongN bits = as_ulongN(x < DBL_MIN ? x * 0x1p52 : x);  // Denormals are scaled up.
    const ulongN biased = (bits + (as_ulong(1.0) - as_ulong(M_SQRT1_2))) >> 52;
    // In the low bits of 2^52, a whole number adds itself.
    *n = as_doubleN(biased | as_ulong(0x1p52)) - 0x1p52 - (x < DBL_MIN ? (doubleN)1075.0 : 1023.0);
    return as_doubleN(bits - (biased << 52) + as_ulong(1.0));
}

// 2/5 + 2/7 z + 2/9 z^2 + ..., which with z = s^2 is the rest of 2 atanh(s) = 2s + 2/3 s^3 + ...
doubleN atanh_rest_doubleN(doubleN z)
{
    doubleN p = fma(fma(fma(z, 2.0 / 23, 2.0 / 21), z, 2.0 / 19), z, 2.0 / 17);
    p = fma(fma(fma(p, z, 2.0 / 15), z, 2.0 / 13), z, 2.0 / 11);
    return fma(fma(fma(p, z, 2.0 / 9), z, 2.0 / 7), z, 2.0 / 5);
}

// log(x) = n ln 2 + 2 atanh(s), where x = 2^n (1 + f) and s = f / (2 + f). And 2s = f - s f.
doubleN log_doubleN(doubleN x)
{
    doubleN n;
    const doubleN f = split_doubleN(x, &n) - 1.0, s = f / (2.0 + f), z = s * s;
    const doubleN bend = fma(z, fma(z, atanh_rest_doubleN(z), 2.0 / 3), -f);
    const doubleN result = fma(n, M_LN2, fma(s, bend, n * 2.3190468138462996e-17) + f);
    const doubleN special = x == 0.0 ? (doubleN)-INFINITY : x < 0.0 ? (doubleN)NAN : x;
    return x > 0.0 && x < INFINITY ? result : special;
}

// log(x) of a positive x, as the result plus a far smaller rest. fma finds what a product lost.
doubleN long_log_doubleN(doubleN x, doubleN *rest)
{
    doubleN n;
    const doubleN f = split_doubleN(x, &n) - 1.0, sum = 2.0 + f, inverse = 1.0 / sum;
    const doubleN s = f * inverse, s_rest = fma(-s, f - (sum - 2.0), fma(-s, sum, f)) * inverse;
    const doubleN z = s * s, cube = z * s, cube_rest = fma(fma(s, s, -z), s, fma(z, s, -cube));
    const doubleN third = cube * (2.0 / 3);
    doubleN small = (fma(third, -1.5, cube) + cube_rest) * (2.0 / 3);
    small = fma(cube * z, atanh_rest_doubleN(z), fma(2.0 * s_rest, fma(z, z, 1.0 + z), small));
    // n ln 2 + 2s + third + small. The first part of ln 2 ends in zeros, so its product is exact.
    const doubleN whole = n * 0x1.62e42fefa38p-1, first = whole + 2.0 * s, second = first + third;
    small += (whole - first + 2.0 * s) + (first - second + third) + n * 0x1.ef35793c7673p-45;
    const doubleN result = second + small;
    *rest = second - result + small;
    return x > 0.0 && x < INFINITY ? result : x == 0.0 ? (doubleN)-INFINITY : x;
}

// exp(t + rest) = 2^n exp(r), where n = rint(t / ln 2) and r = t + rest - n ln 2 is small.
doubleN long_exp_doubleN(doubleN t, doubleN rest)
{
    rest = fabs(t) < 760.0 ? rest : 0.0;
    t = t < -760.0 ? -760.0 : t > 760.0 ? 760.0 : t;
    // Adding this rounds to a whole number, and leaves n + 2046 in the low bits.
    const double rounder = 0x1.8p52 + 2046.0;
    const doubleN rounded = fma(t, M_LOG2E, rounder), n = rounded - rounder;
    const doubleN r = fma(n, -M_LN2, t), r_rest = fma(n, -2.3190468138462996e-17, rest);
    doubleN p = fma(fma(r, 1.0 / 6227020800, 1.0 / 479001600), r, 1.0 / 39916800);
    p = fma(fma(fma(p, r, 1.0 / 3628800), r, 1.0 / 362880), r, 1.0 / 40320);
    p = fma(fma(fma(p, r, 1.0 / 5040), r, 1.0 / 720), r, 1.0 / 120);
    p = fma(fma(fma(p, r, 1.0 / 24), r, 1.0 / 6), r, 0.5) * (r * r);
    const doubleN line = 1.0 + r, near_one = line + (fma(r_rest, line + p, 1.0 - line + r) + p);
    // 2^n may be no double, so it is applied in two halves, each made from its exponent's bits.
    const ulongN both = as_ulongN(rounded), first = both >> 1;
    return near_one * as_doubleN(first << 52) * as_doubleN((both - first) << 52);
}

// pow(x, y) = exp(y log |x|). exp magnifies the error of its argument, so that has extra digits.
doubleN pow_doubleN(doubleN x, doubleN y)
{
    doubleN rest;
    const doubleN logarithm = long_log_doubleN(fabs(x), &rest), t = y * logarithm;
    doubleN result = long_exp_doubleN(t, fma(y, rest, fma(y, logarithm, -t)));
    result = rint(y) == y && rint(0.5 * y) != 0.5 * y ? copysign(result, x) : result;
    result = rint(y) != y && x < 0.0 && x > -INFINITY ? (doubleN)NAN : result;
    return y == 0.0 || x == 1.0 || (x == -1.0 && fabs(y) == INFINITY) ? 1.0 : result;
}

// pow(x, y) in double.
floatN pow_floatN(floatN x, floatN y)
{
    return convert_floatN(pow_doubleN(convert_doubleN(x), convert_doubleN(y)));
}
