//! The core's side of the presenter extension.

#![allow(unsafe_code, reason = "the boundary with backends")]

use super::Output;
use super::spelling::Spelling;
use crate::backend::monitor::in_backend;
use crate::backend::monitor::note_progress;
use crate::backend::rows::show_row;
use crate::model::error::Result;
use crate::model::table::TableInfo;
use crate::model::text::printable;
use crate::model::totals::Totals;
use crate::tracer::setup::TracerSetup;
use std::ffi::c_void;
use tracetap_abi::raw;
use tracetap_abi::raw::tt_bytes;
use tracetap_abi::raw::tt_presenter;
use tracetap_abi::raw::tt_row;
use tracetap_abi::raw::tt_row_fate;
use tracetap_abi::raw::tt_status;
use tracetap_abi::raw::tt_view;

pub struct Presenter {
    pub stage: u8,
    name: &'static str,
    table: tt_presenter,
    instance: *mut c_void,
}

// SAFETY: the ABI lets any one thread at a time call a presenter.
unsafe impl Send for Presenter {}

/// What a presenter may look at and write to.
pub struct View<'a> {
    pub totals: &'a mut Totals,
    pub tables: &'a [TableInfo],
    pub out: &'a mut Vec<Output>,
    pub json: bool,
    pub spelling: &'a Spelling,
}

/// `raw` comes first, so a presenter's pointer to that is a pointer to this.
#[repr(C)]
struct ViewContext<'a> {
    raw: tt_view,
    view: View<'a>,
    stage: u8,
    failure: String,
    /// What `spell` has last lent.
    spelt: String,
}

impl Presenter {
    pub fn create_all(tracer_setup: &mut TracerSetup) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for (stage, backend) in tracer_setup.backends.clone().into_iter().enumerate() {
            if let Some(table) = backend.presenter {
                let instance = tracer_setup.create(stage, Some(table.create))?.instance;
                all.push(Self { stage: stage as u8, name: &backend.name, table, instance });
            }
        }
        Ok(all)
    }

    fn call(&self, view: View, callback: impl FnOnce(*mut tt_view) -> tt_status) -> Result {
        let raw = tt_view {
            size: size_of::<tt_view>() as u32,
            json: view.json,
            rows,
            write,
            write_json,
            warn,
            fail,
            spell,
        };
        let mut lent = ViewContext {
            raw,
            view,
            stage: self.stage,
            failure: "it failed, and gave no reason".into(),
            spelt: String::new(),
        };
        match in_backend(self.name, "presenter", || callback((&raw mut lent).cast())) {
            raw::TT_OK => Ok(()),
            _ => Err(format!("{}: {}", self.name, lent.failure).into()),
        }
    }

    pub fn present(&mut self, view: View, target: u32, data: &[u8]) -> Result {
        // SAFETY: the instance is this presenter's, and the view and data outlive the call.
        self.call(view, |view| unsafe {
            (self.table.present)(self.instance, view, target, tt_bytes::of(data))
        })
    }

    pub fn finish(&mut self, view: View) -> Result {
        // SAFETY: the instance is this presenter's, and the view outlives the call.
        self.call(view, |view| unsafe { (self.table.finish)(self.instance, view) })
    }
}

impl Drop for Presenter {
    fn drop(&mut self) {
        // SAFETY: the instance is this presenter's, and is not used again.
        in_backend(self.name, "presenter", || unsafe { (self.table.destroy)(self.instance) });
    }
}

/// Defines a function of the view that takes a text.
macro_rules! takes_text {
    ($name:ident, |$lent:ident, $text:ident| $body:expr) => {
        unsafe extern "C" fn $name(view: *mut tt_view, text: tt_bytes) {
            // SAFETY: a presenter passes back the view that it was lent, and lends the text.
            let ($lent, text) = unsafe { (&mut *view.cast::<ViewContext>(), text.get().unwrap_or_default()) };
            note_progress();
            let $text = String::from_utf8_lossy(text).into_owned();
            $body
        }
    };
}
takes_text!(write, |lent, text| lent.view.out.push(Output::Presented(text)));
takes_text!(write_json, |lent, text| lent.view.out.push(Output::Json(text)));
takes_text!(warn, |lent, text| lent.view.out.push(Output::Warning(printable(&text, &['\n']).into())));
takes_text!(fail, |lent, text| lent.failure = text);

unsafe extern "C" fn spell(view: *mut tt_view, text: tt_bytes) -> tt_bytes {
    // SAFETY: a presenter passes back the view that it was lent, and lends the text.
    let (lent, text) = unsafe { (&mut *view.cast::<ViewContext>(), text.get().unwrap_or_default()) };
    lent.spelt = lent.view.spelling.spell(&String::from_utf8_lossy(text));
    tt_bytes::of(lent.spelt.as_bytes())
}

unsafe extern "C" fn rows(
    view: *mut tt_view,
    table: u32,
    visit: unsafe extern "C" fn(*mut c_void, *const tt_row) -> tt_row_fate,
    context: *mut c_void,
) {
    // SAFETY: a presenter passes back the view that it was lent.
    let ViewContext { view, stage, .. } = unsafe { &mut *view.cast::<ViewContext>() };
    let mut own = (0..).zip(view.tables).filter(|(_, info)| info.stage == *stage);
    let Some((table, _)) = own.nth(table as usize) else { return };
    // SAFETY: the visitor and its context belong together, and the row outlives the call.
    view.totals
        .retain(table, |key, bucket, cell| show_row(key, bucket, cell, |row| unsafe { visit(context, row) }));
}
