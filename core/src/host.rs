//! What a host may use of the core. Hosts reach it through the crate `tracetap-host`, and cannot name any other
//! part.

pub use super::control;
pub use crate::event::cursor::{Page, advance};
pub use crate::event::dispatch::{fire, fire_at, try_count};
pub use crate::event::drops::{count_drop, count_drop_where};
pub use crate::event::meter::charge;
pub use crate::event::route::Demand;
pub use crate::event::words::WordMap;
pub use crate::event::{origins, requests};

pub use crate::event::handles::FIRST_CORE_HANDLE;
pub use crate::event::source::{Filter, Source, Values};
pub use crate::event::stacks::{caller, stack};
pub use crate::event::state::TracerState;
pub use crate::event::tasks::{TaskEntry, Tasks};
pub use crate::event::thread::ReplayThread;
pub use crate::event::values::AnyValues;
pub use crate::model::batch::Attached;
pub use crate::model::description::{Description, Field, LANGUAGES, set_target_pid};
pub use crate::model::hash::scatter;
pub use crate::model::pipeline::ready_script;
pub use crate::model::probe::{Family, Fidelity, Location, MAX_ARGUMENTS, Probe, ProbeId, Shape};
pub use crate::model::summary::Loss;
pub use crate::model::{notation, text};
pub use crate::program::lifecycle::{
    finish_before, install, is_ending, open_to_clients, program_ends, revive,
};
pub use crate::program::local::Listener;
pub use crate::program::{native, permanent};
pub use crate::results::Output;
pub use crate::sys::fork::on_fork;
pub use crate::sys::library::keep_own_file;
pub use crate::sys::stack::with_ample_stack;
pub use crate::sys::{
    Isolated, Lazy, PerProcess, Process, c, chance, cpu_clock, cpu_time, is_forked, is_runnable, isolated,
    lock, memory, now, pin, process_cpu_time, sleep, spawn, spawn_isolated, thread_has_ended, thread_id,
    wall_time,
};
pub use crate::tracer::core_probes::profiles;
pub use crate::tracer::host::{Discovery, FilterRequest, Host, Survey};

pub use crate::tracer::registry::{introduce, probes, tracers};
pub use crate::{Datum, Error, Measure, Options, Row, Stopped, Summary, Tracer, attach_with};
