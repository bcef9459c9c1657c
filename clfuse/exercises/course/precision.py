"""The exercises of lesson 8."""

from clfuse.exercises import Number

EXERCISES = {
    "next_half": Number(
        1000.5,
        "1,024 values share the range from 512 to 1,024, so they are 0.5 apart.",
        "Between two powers of two there are 1,024 halves, evenly spaced.",
        {1001: "Halves are 1 apart from 1,024 to 2,048. Below that they are closer."},
    ),
    "stalled_sum": Number(
        512,
        "From 512 on, halves are 0.5 apart. 512.25 is a tie, and rounds back to the even 512.",
        "The sum stops where the gap between halves becomes twice the term.",
        {
            1000: "That is the true sum, which a float accumulator reaches.",
            2048: "That is where a sum of ones stalls, but this one never gets so far.",
            256: "At 256 the gap is 0.25, so the terms still count.",
        },
    ),
    "largest_square": Number(
        255,
        "255² = 65,025 fits. 256² = 65,536 is past 65,504, and is stored as infinity.",
        "The largest half is 65,504.",
        {
            256: "256² is 65,536, which is just too large.",
            65_504: "It is the square that must fit.",
        },
    ),
}
