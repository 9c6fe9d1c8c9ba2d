//! The messages that the runtime sends to the output: one for each firing that recorded something.
//!
//! A message is a run of MessagePack values: a [`Header`], then entries. An entry begins with a
//! tag: a clause's record begins, a fault has happened, or an output of the record follows.

use crate::ProbeInfo;
use crate::item::Item;
use rmp::{Marker, decode, encode};

const RECORD: u64 = 0;
const FAULT: u64 = 1;
const FIRST_OUTPUT: u64 = 2;

/// Why a clause was ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    BadAddress,
    IllegalOperation,
    DivideByZero,
    NoScratch,
    NotANumber,
    NoIndexedArgument,
    NoNamedArgument,
    NoCaller,
    NoStack,
    NoEntry,
    Missing,
}

impl Fault {
    const ALL: [Self; 11] = [
        Self::BadAddress,
        Self::IllegalOperation,
        Self::DivideByZero,
        Self::NoScratch,
        Self::NotANumber,
        Self::NoIndexedArgument,
        Self::NoNamedArgument,
        Self::NoCaller,
        Self::NoStack,
        Self::NoEntry,
        Self::Missing,
    ];

    /// Whether it is the probe that lacks something, whatever the event's values.
    pub fn is_lack(self) -> bool {
        matches!(
            self,
            Self::NoIndexedArgument | Self::NoNamedArgument | Self::NoCaller | Self::NoStack | Self::NoEntry
        )
    }

    /// DTrace's number for it, which `ERROR` has in `arg4`.
    pub fn code(self) -> i64 {
        match self {
            Self::BadAddress => 1,
            Self::DivideByZero => 4,
            Self::NoScratch => 5,
            _ => 3,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct FaultReport {
    pub fault: Fault,
    /// The address, or which argument.
    pub detail: u64,
    pub clause: usize,
    /// 0 for the predicate.
    pub action: u32,
    /// No more of this clause's faults will be described.
    pub last: bool,
}

/// Appends to a message. Writing to a `Vec` cannot fail.
pub(crate) struct Writer<'a>(pub &'a mut Vec<u8>);

impl Writer<'_> {
    pub fn unsigned(&mut self, number: u64) {
        let _ = encode::write_uint(self.0, number);
    }

    pub fn signed(&mut self, number: i64) {
        let _ = encode::write_sint(self.0, number);
    }

    pub fn float(&mut self, number: f64) {
        let _ = encode::write_f64(self.0, number);
    }

    pub fn text(&mut self, text: &[u8]) {
        let _ = encode::write_bin(self.0, text);
    }

    pub fn unknown(&mut self) {
        let _ = encode::write_nil(self.0);
    }

    pub fn header(&mut self, probe: &ProbeInfo, round: u64, cpu: u32, task: u64) {
        [probe.id.into(), round, cpu.into(), task].into_iter().for_each(|number| self.unsigned(number));
        probe.fields.iter().for_each(|field| self.text(field.as_bytes()));
    }

    pub fn record(&mut self, clause: usize) {
        self.unsigned(RECORD);
        self.unsigned(clause as u64);
    }

    /// `count` values are to follow.
    pub fn output(&mut self, output: usize, count: usize) {
        self.unsigned(FIRST_OUTPUT + output as u64);
        self.unsigned(count as u64);
    }

    pub fn fault(&mut self, report: FaultReport) {
        let FaultReport { fault, detail, clause, action, last } = report;
        let numbers = [FAULT, fault as u64, detail, clause as u64, action.into(), last.into()];
        numbers.into_iter().for_each(|number| self.unsigned(number));
    }
}

pub(crate) struct Header {
    pub id: u64,
    /// Which firing of `BEGIN`, `END` or a tick this is, from 1; otherwise 0.
    pub round: u64,
    pub cpu: u64,
    pub task: u64,
    pub fields: [String; 4],
}

pub(crate) struct Record {
    pub clause: usize,
    pub outputs: Vec<(usize, Vec<Item>)>,
}

pub(crate) struct Message {
    pub header: Header,
    pub records: Vec<Record>,
    pub faults: Vec<FaultReport>,
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn unsigned(&mut self) -> Option<u64> {
        decode::read_int(&mut self.0).ok()
    }

    fn text(&mut self) -> Option<&[u8]> {
        let length = decode::read_bin_len(&mut self.0).ok()?;
        self.0.split_off(..length as usize)
    }

    fn name(&mut self) -> Option<String> {
        self.text().map(|text| String::from_utf8_lossy(text).into_owned())
    }

    fn item(&mut self) -> Option<Item> {
        match Marker::from_u8(*self.0.first()?) {
            Marker::Null => decode::read_nil(&mut self.0).ok().map(|()| Item::Unknown),
            Marker::F64 => decode::read_f64(&mut self.0).ok().map(Item::Float),
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => self.text().map(|text| Item::Text(text.into())),
            _ => decode::read_int(&mut self.0).ok().map(Item::Number),
        }
    }
}

impl Message {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let header = Header {
            id: reader.unsigned()?,
            round: reader.unsigned()?,
            cpu: reader.unsigned()?,
            task: reader.unsigned()?,
            fields: [reader.name()?, reader.name()?, reader.name()?, reader.name()?],
        };
        let mut message = Self { header, records: Vec::new(), faults: Vec::new() };
        while !reader.0.is_empty() {
            match reader.unsigned()? {
                RECORD => {
                    message.records.push(Record { clause: reader.unsigned()? as usize, outputs: Vec::new() })
                }
                FAULT => message.faults.push(FaultReport {
                    fault: *Fault::ALL.get(reader.unsigned()? as usize)?,
                    detail: reader.unsigned()?,
                    clause: reader.unsigned()? as usize,
                    action: reader.unsigned()? as u32,
                    last: reader.unsigned()? != 0,
                }),
                tag => {
                    let items = (0..reader.unsigned()?).map(|_| reader.item()).collect::<Option<_>>()?;
                    message.records.last_mut()?.outputs.push(((tag - FIRST_OUTPUT) as usize, items));
                }
            }
        }
        Some(message)
    }
}
