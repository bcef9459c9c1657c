ANSWERS = {
    "running_softmax": [
        # It corrects the sum only when the maximum rises.
        """__kernel void softmax(int m, int n, __global const float *x, __global float *y) {
            if (get_global_id(0) < m) {
                x += get_global_id(0) * n, y += get_global_id(0) * n;
                float top = x[0], total = 1;
                for (int j = 1; j < n; j++) {
                    const float s = x[j];
                    if (s > top) total = total * exp(top - s) + 1, top = s;
                    else total += exp(s - top);
                }
                const float share = 1 / total;
                for (int j = 0; j < n; j++) y[j] = share * exp(x[j] - top);
            }
        }""",
        # Backwards, and from minus infinity, as the lesson's Python starts.
        """__kernel void softmax(int m, int n, __global const float *x, __global float *y) {
            const int first = get_global_id(0) * n;
            if (first >= m * n) return;
            float2 pair = (float2)(-INFINITY, 0);
            for (int at = first + n - 1; at >= first; at--) {
                const float s = x[at], top = max(s, pair.x);
                pair = (float2)(top, fma(pair.y, exp(pair.x - top), exp(s - top)));
            }
            for (int at = first; at < first + n; at++) y[at] = exp(x[at] - pair.x) / pair.y;
        }""",
    ],
    "own_attention": [
        # It keeps the average itself, and so never divides at the end.
        """__kernel void attention(int n, __global const float4 *q, __global const float4 *k,
                                   __global const float4 *v, __global float4 *out) {
            const int i = get_global_id(0);
            if (i >= n) return;
            const float4 query = 0.5f * q[i];
            float4 mean = 0;
            float top = -INFINITY, total = 0;
            for (int j = i; j >= 0; j--) {
                const float s = dot(k[j], query), next = fmax(top, s);
                const float old = total * exp(top - next), own = exp(s - next);
                total = old + own, top = next;
                mean = (old * mean + own * v[j]) / total;
            }
            out[i] = mean;
        }""",
        # A group shares blocks of 8 keys.
        """__kernel void attention(int n, __global const float4 *q, __global const float4 *k,
                                   __global const float4 *v, __global float4 *out) {
            __local float4 keys[8], values[8];
            const int i = get_global_id(0), l = get_local_id(0);
            float4 query = 0, acc = 0;
            if (i < n) query = q[i];
            float top = -FLT_MAX, total = 0;
            for (int start = 0; start <= 8 * get_group_id(0); start += 8) {
                if (start + l < n) keys[l] = k[start + l], values[l] = v[start + l];
                barrier(CLK_LOCAL_MEM_FENCE);
                for (int j = 0; j < 8 && start + j <= i && i < n; j++) {
                    const float4 terms = query * keys[j];
                    const float s = (terms.x + terms.y + terms.z + terms.w) / 2;
                    const float next = fmax(top, s), shrink = exp(top - next);
                    total = total * shrink + exp(s - next);
                    acc = acc * shrink + exp(s - next) * values[j];
                    top = next;
                }
                barrier(CLK_LOCAL_MEM_FENCE);
            }
            if (i < n) out[i] = acc / total;
        }""",
    ],
    "log_sum_exp": [
        # One work-item merges all the pairs.
        """__kernel void log_sum_exp(int n, __global const float *x, __global float *out) {
            __local float2 pairs[32];
            const int l = get_local_id(0);
            x += get_group_id(0) * n;
            float top = -INFINITY, total = 0;
            for (int j = l; j < n; j += 32) {
                const float s = x[j], next = fmax(top, s);
                total = total * exp(top - next) + exp(s - next), top = next;
            }
            pairs[l] = (float2)(top, total);
            barrier(CLK_LOCAL_MEM_FENCE);
            if (l) return;
            for (int j = 1; j < 32; j++) top = fmax(top, pairs[j].x);
            total = 0;
            for (int j = 0; j < 32; j++) total += pairs[j].y * exp(pairs[j].x - top);
            out[get_group_id(0)] = log(total) + top;
        }""",
        # A pair is one number, once its logarithm is taken.
        """float merged(float a, float b) { return fmax(a, b) + log1p(exp(-fabs(a - b))); }
        __kernel void log_sum_exp(int n, __global const float *x, __global float *out) {
            __local float part[32];
            const int r = get_group_id(0), l = get_local_id(0);
            float own = -FLT_MAX;
            for (int j = l; j < n; j += 32) own = merged(own, x[r * n + j]);
            part[l] = own;
            for (int s = 1; s < 32; s *= 2) {
                barrier(CLK_LOCAL_MEM_FENCE);
                if (l % (2 * s) == 0) part[l] = merged(part[l], part[l + s]);
            }
            if (l == 0) out[r] = part[0];
        }""",
    ],
}


def any_start(line):
    return {line.format(value): "The first score shrinks it to 0." for value in ("(-1)", "1")}


ANY_SUM = any_start("float row_max = -FLT_MAX, row_sum = {};")
EQUIVALENT = {
    "running_softmax": ANY_SUM,
    "own_attention": ANY_SUM | any_start("float4 query = q[i], acc = {};"),
    "log_sum_exp": ANY_SUM,
}
