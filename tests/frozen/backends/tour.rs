//! What `tour.c` does, through the Rust SDK.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use tracetap_abi::{Backend, Event, Interest, Offer, OptionInfo, Presenter, Result, Results, Role, RowFate};
use tracetap_abi::{Mailbox, Selection, Setup, Table, TableKind, Test, Value, Verdict, View, export_backend};

/// Brief, if it has no results.
struct Tour(Option<Results>);

fn call(event: &Event) {
    let args = event.argument(event.probe().argument_index("args").unwrap());
    event.remember(event.call_argument(args, 0).as_uint().unwrap());
    event.write(&format!(
        "  paired {}, parent {}, root {}, caller {}, stack {}\n",
        u8::from(event.is_paired()),
        event.recall_parent(),
        event.recall_root(),
        event.format(event.caller(), &mut [0; 64]),
        event.format(event.element(event.stack(0), 0), &mut [0; 64]),
    ));
}

fn sale(event: &Event) {
    let &[item, price, basket] = event.arguments(&mut [MaybeUninit::uninit(); 3]) else { return };
    let sales = &event.task_state(true).unwrap()[0];
    sales.set(sales.get() + 1);
    event.write(&format!(
        "  {}, {} in the basket, {} cups, sale {} of its task\n",
        String::from_utf8_lossy(event.text(item, &mut [0; 64]).unwrap()),
        event.length(basket, 9),
        event.lookup(basket, Value::symbol("cups")).as_int().unwrap(),
        sales.get(),
    ));
    event.aggregate(Table(0), &[item], price.as_int().unwrap(), event.times() as i64);
    event.aggregate(Table(1), &[], 2, 1);
    event.weigh(2.0);
    event.add_field(c"till", 7.into());
    event.show(event.fields().chain([(c"by", event.task())]), 80);
    event.send(b"a sale");
}

impl Backend for Tour {
    const NAME: &CStr = c"tour";
    const ABOUT: &CStr = c"uses the whole SDK";
    const OPTIONS: &[OptionInfo] = &[OptionInfo::new(c"brief", c"true to use little").repeatable()];
    const COLLECTS: bool = true;
    type Thread = u64;

    fn create(setup: &mut Setup) -> Result<Self> {
        let _ = Mailbox::find(setup, "nobody").map(|mailbox| (mailbox.task_id(), mailbox.backlog()));
        if setup.parse("brief", "true or false")?.unwrap_or(false) {
            return Ok(Self(Results::open(setup).ok()));
        }
        setup.table("prices", TableKind::Sum, &["item"])?;
        let sizes = setup.table("sizes", TableKind::Buckets, &[])?;
        setup.set_bounds(sizes, &[10, 20]);
        setup.task_words(1);
        setup.reads_callers();
        setup.reads_stacks();
        setup.configure("bufsize", "1m")?;
        setup.select("shop:::sold")?;
        Ok(Self(Some(Results::open(setup)?)))
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        let interest = Interest::sometimes().reading_everything().reading_caller().reading_stack();
        let interest = interest.with_word(offer.selections().contains(&Selection(0)).into());
        let price = offer.probe().argument_index("price");
        Ok(price.map_or(interest, |price| interest.requiring(Test::within(price, 1, i64::MAX))))
    }

    fn enabled(&self, _: &mut u64, event: &Event) -> bool {
        event.probe().name() != "ignored"
    }

    fn trace(&self, events: &mut u64, event: &Event) -> Verdict {
        let (probe, kind) = (event.probe(), event.argument(0).kind() as u8);
        let (name, role, word) = (probe.full_name(), probe.role() as u32, event.word());
        event.write(&format!("{name}: role {role}, word {word}, first argument of kind {kind}\n"));
        if self.0.is_none() {
            return Verdict::Keep;
        }
        *events += 1;
        match probe.role() {
            Role::Entry => call(event),
            Role::Return => _ = event.write(&format!("  recalled {}\n", event.recall())),
            _ if word == 1 => sale(event),
            _ => {
                event.warn("a warning");
                event.error("an error");
                event.lose(3);
            }
        }
        Verdict::Keep
    }

    fn collect(&self, events: &mut u64, event: &Event) -> Result {
        (0..std::mem::take(events)).for_each(|_| _ = event.stream(b""));
        Ok(())
    }

    fn finish(&self, event: &Event) -> Result {
        let Some(results) = &self.0 else { return Ok(()) };
        results.read(|table, row| {
            if let [_, ..] = table.bounds() {
                let (name, kind, keys) =
                    (table.name(), table.kind().unwrap() as u32, table.key_names().count());
                let (count, bound) = (row.count, table.bounds()[row.bucket as usize - 1]);
                event.write(&format!("exported {name}: kind {kind}, {keys} keys, {count} above {bound}\n"));
            }
            RowFate::Stays
        });
        event.write(&format!("dropped {}\n", event.dropped()));
        Ok(())
    }
}

/// How much has been streamed, and how much sent.
struct Counts([u64; 2]);

impl Presenter for Counts {
    fn create(_: &mut Setup) -> Result<Self> {
        Ok(Self([0; 2]))
    }

    fn present(&mut self, _: &mut View, _target: u32, data: &[u8]) -> Result {
        self.0[usize::from(!data.is_empty())] += 1;
        Ok(())
    }

    fn finish(&mut self, view: &mut View) -> Result {
        let ([streamed, sent], mut count, mut sum) = (self.0, 0, 0);
        view.rows(Table(0), |row| {
            (count, sum) = (row.count, row.value);
            RowFate::Removed
        });
        view.write(&format!("streamed {streamed}, sent {sent}; {count} prices make {sum}\n"));
        Ok(())
    }
}

export_backend!(Tour, presenter = Counts);
