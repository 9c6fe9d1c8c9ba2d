//! The limits that keep a script's compile time, stack, memory and cost for each event bounded.

/// Bytes of source, over all of a program's files.
pub const SOURCE_BYTES: usize = 1 << 20;
/// Levels of expressions and statements inside one another. Every pass recurses this deep.
pub const NESTING: usize = 128;
/// The levels that fit in any backend's share of a traced thread's stack, and the bytes for each further one.
pub const FREE_LEVELS: usize = 6;
pub const STACK_A_LEVEL: usize = 1 << 10;
/// Operands and operators in a program, once its inlines are expanded.
pub const NODES: usize = 200_000;
/// Probe descriptions in a program.
pub const DESCRIPTIONS: usize = 4096;
/// Keys of an aggregation or an associative array.
pub const KEYS: usize = 16;
/// Aggregations in a program.
pub const AGGREGATIONS: usize = 1024;
/// Buckets of a histogram.
pub const BUCKETS: usize = 65_535;
/// `this->` variables that hold strings or live values. They stand on the traced thread's stack.
pub const LOCAL_DATA: usize = 64;
/// Bytes of a task's `self->` variables, apart from arrays.
pub const TASK_BYTES: usize = 1 << 16;
/// The greatest `strsize`.
pub const STRSIZE: usize = 1 << 15;
/// The greatest `nspec`.
pub const SPECULATIONS: usize = 1 << 14;
/// The greatest `dynvarsize`, and the greatest `nspec` times `specsize`.
pub const STORAGE_BYTES: usize = 1 << 30;
/// Bytes of strings that one firing may hold at once, and bytes of one clause's record.
pub const SCRATCH_BYTES: usize = 1 << 20;
/// The greatest width or precision in a format.
pub const WIDTH: usize = 4096;
/// Elements that `length()` counts, or an index skips, in a list.
pub const ELEMENTS: usize = 1 << 20;
/// Faults of one clause that are described. All are counted.
pub const FAULTS_SHOWN: u32 = 100;
