//! D's types, and C's rules for integers.

use std::fmt::{self, Display};

/// An integer type of the LP64 model.
///
/// Every integer is carried in an `i64` that has been [wrapped](Self::wrap) to its type: extended
/// by its sign if it is signed, and by zeros if it is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IntType {
    pub bytes: u8,
    pub signed: bool,
}

impl IntType {
    pub const CHAR: Self = Self::signed(1);
    pub const INT: Self = Self::signed(4);
    pub const UINT: Self = Self::unsigned(4);
    pub const LONG: Self = Self::signed(8);
    pub const ULONG: Self = Self::unsigned(8);

    pub const fn signed(bytes: u8) -> Self {
        Self { bytes, signed: true }
    }

    pub const fn unsigned(bytes: u8) -> Self {
        Self { bytes, signed: false }
    }

    /// The types that have a name of one word, other than C's own.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "int8_t" => Self::CHAR,
            "int16_t" => Self::signed(2),
            "int32_t" | "pid_t" | "id_t" | "processorid_t" | "boolean_t" => Self::INT,
            "int64_t" | "intptr_t" | "intmax_t" | "ssize_t" | "ptrdiff_t" | "off_t" | "time_t"
            | "hrtime_t" | "longlong_t" => Self::LONG,
            "uint8_t" | "uchar_t" | "uchar" => Self::unsigned(1),
            "uint16_t" | "ushort_t" | "ushort" => Self::unsigned(2),
            "uint32_t" | "uint_t" | "uint" | "uid_t" | "gid_t" => Self::UINT,
            "uint64_t" | "uintptr_t" | "uintmax_t" | "size_t" | "ulong_t" | "ulong" | "u_longlong_t" => {
                Self::ULONG
            }
            _ => return None,
        })
    }

    /// Converts any integer to this type.
    #[inline]
    pub fn wrap(self, number: i64) -> i64 {
        let spare = 64 - 8 * u32::from(self.bytes);
        if self.signed { (number << spare) >> spare } else { ((number as u64) << spare >> spare) as i64 }
    }

    /// The number that these bits mean in this type.
    pub fn read(self, number: i64) -> i128 {
        if self.signed { self.wrap(number).into() } else { (self.wrap(number) as u64).into() }
    }

    /// Whether converting from `other` leaves every carried integer as it is.
    pub fn holds(self, other: Self) -> bool {
        self == other || self.bytes == 8 || (self.bytes > other.bytes && (self.signed || !other.signed))
    }

    /// The integer promotion.
    fn promoted(self) -> Self {
        if self.bytes < 4 { Self::INT } else { self }
    }

    /// The usual arithmetic conversions.
    pub fn common(self, other: Self) -> Self {
        let rank = |ty: &Self| (ty.bytes, !ty.signed);
        std::cmp::max_by_key(self.promoted(), other.promoted(), rank)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Int(IntType),
    Float,
    /// What is computed from a live value: an integer, signed or not; a float; or missing.
    Number,
    String,
    /// A value of the traced program. It is read as an integer or as a string, as its use demands.
    Value,
    /// `argN`: a value too, but as in DTrace it takes `copyinstr` to read it as a string.
    Argument,
    Stack,
}

impl Type {
    pub const INT: Self = Self::Int(IntType::INT);
    pub const LONG: Self = Self::Int(IntType::LONG);

    pub fn is_live(self) -> bool {
        matches!(self, Self::Value | Self::Argument)
    }

    /// Whether it is read as a number whose kind is known only as the probe fires.
    pub fn is_dynamic(self) -> bool {
        self.is_live() || matches!(self, Self::Float | Self::Number)
    }

    /// The type of a variable or a key that is given both of these. Of two that are not numbers, it is the first.
    pub fn widened(self, given: Self) -> Self {
        match (self, given) {
            _ if self == given => self,
            (Self::Int(one), Self::Int(other)) if one.holds(other) => self,
            (Self::Int(one), Self::Int(other)) if other.holds(one) && (other.signed || !one.signed) => given,
            (Self::Int(_), Self::Int(_)) => Self::LONG,
            (Self::Int(_) | Self::Float, _) if given.as_int().is_some() => Self::Number,
            _ => self,
        }
    }

    /// The integer type that it is read as, if it can be.
    pub fn as_int(self) -> Option<IntType> {
        match self {
            Self::Int(ty) => Some(ty),
            Self::Float | Self::Number | Self::Value | Self::Argument => Some(IntType::LONG),
            Self::String | Self::Stack => None,
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Int(IntType { bytes, signed }) => {
                let name = ["char", "short", "int", "long"][bytes.ilog2() as usize];
                write!(f, "{}{name}", if *signed { "" } else { "unsigned " })
            }
            Self::Float => f.write_str("double"),
            Self::Number => f.write_str("number"),
            Self::String => f.write_str("string"),
            Self::Value => f.write_str("live value"),
            Self::Argument => f.write_str("probe argument"),
            Self::Stack => f.write_str("stack"),
        }
    }
}

/// An operator that makes an integer of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

impl Arithmetic {
    pub fn is_shift(self) -> bool {
        matches!(self, Self::ShiftLeft | Self::ShiftRight)
    }

    pub fn is_bitwise(self) -> bool {
        self.is_shift() || matches!(self, Self::And | Self::Or | Self::Xor)
    }

    /// The type that the operation is done in.
    pub fn result(self, left: IntType, right: IntType) -> IntType {
        if self.is_shift() { left.promoted() } else { left.common(right) }
    }

    /// The result for operands of type `ty`, or `None` for a division by zero.
    #[inline]
    pub fn apply(self, ty: IntType, left: i64, right: i64) -> Option<i64> {
        Some(ty.wrap(match self {
            Self::Add => left.wrapping_add(right),
            Self::Subtract => left.wrapping_sub(right),
            Self::Multiply => left.wrapping_mul(right),
            Self::Divide | Self::Remainder if right == 0 => return None,
            Self::Divide if ty.signed => left.wrapping_div(right),
            Self::Divide => (left as u64 / right as u64) as i64,
            Self::Remainder if ty.signed => left.wrapping_rem(right),
            Self::Remainder => (left as u64 % right as u64) as i64,
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::ShiftLeft => left.wrapping_shl(right as u32),
            Self::ShiftRight if ty.signed => left.wrapping_shr(right as u32),
            Self::ShiftRight => (left as u64).wrapping_shr(right as u32) as i64,
        }))
    }
}

/// A comparison, as the set of orderings that make it true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Comparison {
    Less = 0b001,
    Equal = 0b010,
    LessOrEqual = 0b011,
    Greater = 0b100,
    NotEqual = 0b101,
    GreaterOrEqual = 0b110,
}

impl Comparison {
    #[inline]
    pub fn accepts(self, ordering: std::cmp::Ordering) -> bool {
        (self as u8 >> (ordering as i8 + 1)) & 1 != 0
    }

    #[inline]
    pub fn holds(self, ty: IntType, left: i64, right: i64) -> bool {
        self.accepts(if ty.signed { left.cmp(&right) } else { (left as u64).cmp(&(right as u64)) })
    }

    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual)
    }
}
