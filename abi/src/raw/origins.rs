//! The core's extension `tracetap.origins`: whose request a call from another node is.

/// Where a request began.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct tt_origin {
    /// Its id there.
    pub request: u64,
    /// The id of that node's OS process.
    pub pid: u64,
    /// The trace that the program's own OpenTelemetry context named, with its upper half first. Zeros if there was none.
    pub trace: [u64; 2],
}

/// What `tt_setup.extension` returns for `tracetap.origins`. It lasts for ever.
///
/// Nothing is added to the program's messages, so a call from another node is a request of its own here. While both
/// nodes have a backend that has set `TT_READS_ORIGINS`, the caller's says a moment later whose it was.
#[repr(C)]
pub struct tt_origins {
    /// `sizeof(tt_origins)`.
    pub size: u32,
    /// Not on the event path: false if nothing has been said of this request, or that has been forgotten.
    pub find: unsafe extern "C" fn(request: u64, origin: *mut tt_origin) -> bool,
}
