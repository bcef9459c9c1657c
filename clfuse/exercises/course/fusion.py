"""The exercises of lesson 4."""

from clfuse.exercises import Number

EXERCISES = {
    "unfused_traffic": Number(
        32_000,
        "Multiply and add move three arrays each, and relu two: 8 × 4,000 bytes. Fused, it is 4.",
        "List each operator's loads and its store. Each array is 4,000 bytes.",
        {
            16_000: "That is the fused kernel. Unfused, each temporary is stored and loaded too.",
            24_000: "Each temporary crosses twice: one kernel stores it, and the next loads it.",
            8000: "That is the number of cells. Give bytes.",
        },
    ),
    "long_chain": Number(
        10,
        "Ten loads and ten stores for each cell become one load and one store.",
        "Count the loads and stores for one cell, both ways.",
        {
            20: "The fused kernel still has one load and one store for each cell.",
            9: "Nine temporaries are saved, but the question asks for a ratio.",
        },
    ),
    "count_kernels": Number(
        3,
        "relu; then the first product with its bias and tanh; then the second with its doubling.",
        "A product starts a kernel. Elementwise operators may follow it, but not lead into it.",
        {
            2: "A product reads its operands from memory. Who stores relu(x) there?",
            6: "That is one for each operator. Those after a product join its kernel.",
        },
    ),
}
