//! Every probe of the VM but those of calls: its arguments, how true it is, and what it needs armed.
//!
//! Names, units and the order of arguments are those of `erlang_dtrace.d` in OTP's source, so that
//! its scripts fit. tracetap's further arguments come after.

use crate::functions::shapes::{MFA, PROVIDER, TASK};
use std::ffi::CStr;
use std::sync::LazyLock;
use tracetap_abi::ArgumentType;
use tracetap_abi::ArgumentType::{Any, Integer, Text};
use tracetap_host::Fidelity::{Derived, Exact, Unavailable};
use tracetap_host::{Family, Fidelity, Location, Probe, Shape};

/// Something that has to be armed in the VM, apart from a tap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Sends,
    Receives,
    Procs,
    Running,
    Collections,
    /// The opening and closing of ports, and what they are sent.
    Ports,
    BusyPorts,
    BusyConnections,
    Nodes,
}
use Need::*;

type Argument = (&'static CStr, ArgumentType);

const fn text(name: &'static CStr) -> Argument {
    (name, Text)
}

const fn int(name: &'static CStr) -> Argument {
    (name, Integer)
}

const SENDER: Argument = text(c"sender");
const RECEIVER: Argument = text(c"receiver");
const SIZE: Argument = int(c"size");
const MESSAGE: Argument = (c"message", Any);
const REASON: Argument = (c"reason", Any);
const LABEL: Argument = int(c"token_label");
const PREVIOUS: Argument = int(c"token_previous");
const CURRENT: Argument = int(c"token_current");
const NODE: Argument = text(c"node");
const PEER: Argument = text(c"peer");
const PROCESS: Argument = text(c"process");
const PORT: Argument = text(c"port");
const NAME: Argument = text(c"name");
const COMMAND: Argument = int(c"command");
const BYTES: Argument = int(c"bytes");

const ARRIVAL: &[Argument] =
    &[RECEIVER, SIZE, int(c"queue_length"), LABEL, PREVIOUS, CURRENT, SENDER, MESSAGE];
const RESIZE: &[Argument] = &[TASK, int(c"old"), int(c"new")];
const CALLBACK: &[Argument] = &[PROCESS, PORT, NAME];
const DYNTRACE: &[Argument] = &[
    TASK,
    text(c"user_tag"),
    int(c"i1"),
    int(c"i2"),
    int(c"i3"),
    int(c"i4"),
    text(c"s1"),
    text(c"s2"),
    text(c"s3"),
    text(c"s4"),
];
const FILE_ENTRY: &[Argument] = &[
    int(c"thread"),
    int(c"tag"),
    text(c"user_tag"),
    COMMAND,
    text(c"path"),
    text(c"new_path"),
    int(c"fd"),
    int(c"offset"),
    SIZE,
    int(c"advice"),
    PORT,
    text(c"operation"),
];
const FILE_RETURN: &[Argument] = &[
    int(c"thread"),
    int(c"tag"),
    text(c"user_tag"),
    COMMAND,
    int(c"success"),
    int(c"errno"),
    text(c"operation"),
];

const BY_LINKS: Fidelity = Derived("calls of exit/2 and its kin; signals that links carry are not seen");
const ACROSS_COLLECTION: Fidelity =
    Derived("the heap's size before and after a collection; hibernation is not seen");
const FILE_NIFS: Fidelity = Derived("calls of prim_file's NIFs, under the old driver's command numbers");
const UNNAMED_CALLBACK: Fidelity = Unavailable("the VM does not say when it calls this callback");
const NO_COPIES: Fidelity = Unavailable("the VM does not report its copying of terms");
const NO_POOL: Fidelity = Unavailable("the VM does not report on its pool of async threads");
const NOT_BUSY: Fidelity =
    Unavailable("the VM says only when a port becomes busy; see process-port_unblocked");

macro_rules! table {
    ($($id:ident $name:literal $arguments:expr, [$($need:ident)*], $fidelity:expr;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Id { $($id),* }

        const ROWS: &[(Id, &str, &[Argument], &[Need], Fidelity)] =
            &[$((Id::$id, $name, $arguments, &[$($need),*], $fidelity)),*];
    };
}

table! {
    Send "message-send" &[SENDER, RECEIVER, SIZE, LABEL, PREVIOUS, CURRENT, MESSAGE], [Sends], Exact;
    SendRemote "message-send-remote" &[SENDER, PEER, RECEIVER, SIZE, LABEL, PREVIOUS, CURRENT, MESSAGE], [Sends], Exact;
    Queued "message-queued" ARRIVAL, [Receives],
        Derived("fires when the receiver takes the message into its queue, which may be after the send");
    Receive "message-receive" ARRIVAL, [Receives],
        Derived("fires with message-queued, not when a receive matches, and also when one times out");

    Sample "message-sample" &[RECEIVER, SENDER], [Receives],
        Derived("a few hundred of each scheduler's message-queued a second, by chance and with their weights");

    Spawn "process-spawn" &[TASK, MFA, text(c"parent")], [Procs], Exact;
    Exit "process-exit" &[TASK, REASON], [Procs], Exact;
    Link "process-link" &[TASK, text(c"other")], [Procs], Exact;
    Unlink "process-unlink" &[TASK, text(c"other")], [Procs], Exact;
    Register "process-register" &[TASK, NAME], [Procs], Exact;
    Unregister "process-unregister" &[TASK, NAME], [Procs], Exact;
    ExitSignal "process-exit_signal" &[SENDER, RECEIVER, REASON], [], BY_LINKS;
    ExitSignalRemote "process-exit_signal-remote" &[SENDER, PEER, RECEIVER, REASON, LABEL, PREVIOUS, CURRENT], [], BY_LINKS;
    Scheduled "process-scheduled" &[TASK, MFA], [Running], Exact;
    Unscheduled "process-unscheduled" &[TASK], [Running], Exact;
    Hibernate "process-hibernate" &[TASK, MFA], [Running Receives],
        Derived("calls that hibernate, or being scheduled out in erlang:hibernate/3, where mfa is unknown");
    HeapGrow "process-heap_grow" RESIZE, [Collections], ACROSS_COLLECTION;
    HeapShrink "process-heap_shrink" RESIZE, [Collections], ACROSS_COLLECTION;
    PortUnblocked "process-port_unblocked" &[TASK, PORT], [BusyPorts],
        Derived("after port-busy, the process is looked at each millisecond until it is not suspended");

    MinorStart "gc_minor-start" &[TASK, int(c"need")], [Collections], Exact;
    MinorEnd "gc_minor-end" &[TASK, int(c"reclaimed")], [Collections], Exact;
    MajorStart "gc_major-start" &[TASK, int(c"need")], [Collections], Exact;
    MajorEnd "gc_major-end" &[TASK, int(c"reclaimed")], [Collections], Exact;
    Pause "gc-pause" &[TASK, int(c"duration"), int(c"major")], [Collections], Exact;

    PortOpen "port-open" &[PROCESS, NAME, PORT], [Ports], Exact;
    PortExit "port-exit" &[PROCESS, PORT, NAME, REASON], [Ports], Exact;
    PortCommand "port-command" &[PROCESS, PORT, NAME, text(c"type")], [Ports],
        Derived("only of the type \"command\"; see port-exit and port-connect for the others");
    PortControl "port-control" &[PROCESS, PORT, NAME, COMMAND], [Ports], Exact;
    PortConnect "port-connect" &[PROCESS, PORT, NAME, text(c"new_process")], [Ports], Exact;
    PortBusy "port-busy" &[PORT, PROCESS], [BusyPorts],
        Derived("from the system monitor, a moment after a busy port has suspended a process");
    PortNotBusy "port-not_busy" &[PORT], [], NOT_BUSY;

    DistMonitor "dist-monitor" &[NODE, text(c"what"), PEER, text(c"type"), REASON], [Nodes],
        Derived("from net_kernel:monitor_nodes/2, a moment after a node has come or gone");
    DistOutput "dist-output" &[NODE, PORT, PEER, BYTES], [Sends Nodes],
        Derived("each message to another node, with the size of its external form; no other signal");
    DistOutputv "dist-outputv" &[NODE, PORT, PEER, BYTES], [], Unavailable("all output is reported as dist-output");
    DistPortBusy "dist-port_busy" &[NODE, PORT, PEER, PROCESS], [BusyConnections],
        Derived("from the system monitor, a moment after a full connection has suspended a process");
    DistPortNotBusy "dist-port_not_busy" &[NODE, PORT, PEER], [],
        Unavailable("the VM says only when a connection becomes busy");

    DriverStart "driver-start" &[PROCESS, NAME, PORT], [Ports],
        Derived("name is the port's, which for a program is its command");
    DriverStop "driver-stop" &[PROCESS, NAME, PORT], [Ports],
        Derived("fires with port-exit, before any queued output is flushed; name is the port's");
    DriverOutput "driver-output" &[PROCESS, PORT, NAME, BYTES], [Ports],
        Derived("each command to a port, whether the driver takes it by output or by outputv");
    DriverOutputv "driver-outputv" &[PROCESS, PORT, NAME, BYTES], [],
        Unavailable("all output is reported as driver-output");
    DriverControl "driver-control" &[PROCESS, PORT, NAME, COMMAND, BYTES], [Ports], Exact;
    DriverCall "driver-call" &[PROCESS, PORT, NAME, COMMAND, BYTES], [Ports], Exact;
    DriverTimeout "driver-timeout" CALLBACK, [Ports], Exact;
    DriverInit "driver-init" &[NAME, int(c"major"), int(c"minor"), int(c"flags")], [], UNNAMED_CALLBACK;
    DriverFinish "driver-finish" &[NAME], [], UNNAMED_CALLBACK;
    DriverFlush "driver-flush" CALLBACK, [], Unavailable("the VM has reported the port as closed by then");
    DriverEvent "driver-event" CALLBACK, [], UNNAMED_CALLBACK;
    DriverReadyInput "driver-ready_input" CALLBACK, [], UNNAMED_CALLBACK;
    DriverReadyOutput "driver-ready_output" CALLBACK, [], UNNAMED_CALLBACK;
    DriverReadyAsync "driver-ready_async" CALLBACK, [], UNNAMED_CALLBACK;
    DriverProcessExit "driver-process_exit" CALLBACK, [], UNNAMED_CALLBACK;
    DriverStopSelect "driver-stop_select" &[NAME], [], UNNAMED_CALLBACK;

    FileEntry "efile_drv-entry" FILE_ENTRY, [], FILE_NIFS;
    FileReturn "efile_drv-return" FILE_RETURN, [], FILE_NIFS;
    ModuleLoad "module-load" &[text(c"module")], [],
        Derived("fires in the process that makes the code current, usually the code server");
    ModulePurge "module-purge" &[text(c"module")], [],
        Derived("fires in the VM's purger, as it removes a module's old code");

    UserI4s4 "user_trace-i4s4" DYNTRACE, [], Exact;
    UserS1 "user_trace-s1" &[text(c"message")], [],
        Derived("calls of dyntrace:user_trace_s1/1, which on a stock VM go on to raise an error");

    CopyStruct "copy-struct" &[SIZE], [], NO_COPIES;
    CopyObject "copy-object" &[TASK, SIZE], [], NO_COPIES;
    PoolAdd "aio_pool-add" &[PORT, int(c"queue_length")], [], NO_POOL;
    PoolGet "aio_pool-get" &[PORT, int(c"queue_length")], [], NO_POOL;
}

/// OTP's provider has `user_trace-n0` to `user_trace-n950`.
const NUMBERED: usize = 951;

/// A family for each row, in the order of [`Id`], and then the numbered probes of `dyntrace`.
pub static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let family = |name, arguments, fidelity| {
        let mut shape = Shape::new(PROVIDER, name, arguments);
        shape.fidelity = fidelity;
        // A glob would have their events twice.
        shape.by_name_only = ["message-sample", "gc-pause"].contains(&name);
        Probe::family(Location::default(), &[shape.leak()])
    };
    let rows = ROWS.iter().map(|(_, name, arguments, _, fidelity)| family(*name, *arguments, *fidelity));
    rows.chain((0..NUMBERED).map(|number| family(format!("user_trace-n{number}").leak(), DYNTRACE, Exact)))
        .collect()
});

/// The probes `user_trace-nN`, in order.
pub fn numbered() -> &'static [Family] {
    &FAMILIES[ROWS.len()..]
}

impl Id {
    pub fn named(name: &str) -> Option<Self> {
        ROWS.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    #[inline]
    pub fn probe(self) -> &'static Probe {
        &FAMILIES[self as usize][0]
    }

    #[inline]
    pub fn is_wanted(self) -> bool {
        self.probe().is_wanted()
    }
}

impl Need {
    /// The probes that depend on it.
    pub fn probes(self) -> impl Iterator<Item = &'static Probe> {
        ROWS.iter().filter(move |row| row.3.contains(&self)).map(|row| row.0.probe())
    }

    pub fn is_wanted(self) -> bool {
        self.probes().any(Probe::is_wanted)
    }
}
