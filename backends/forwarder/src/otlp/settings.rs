//! What the options say, and where they are silent, the traced program's `OTEL_` variables.

use super::http::Endpoint;
use super::proto::{Any, KeyValue};
use super::values::{attribute, text};
use percent_encoding::percent_decode_str;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tracetap_abi::{Result, Setup};
use tracetap_tls::Pems;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};
use url::{Position, Url};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const MIN_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Traces,
    Logs,
    Metrics,
}

impl Signal {
    const ALL: [Self; 3] = [Self::Traces, Self::Logs, Self::Metrics];

    fn name(self) -> &'static str {
        ["traces", "logs", "metrics"][self as usize]
    }

    pub fn items(self) -> &'static str {
        ["spans", "log records", "data points"][self as usize]
    }

    /// `OTEL_EXPORTER_OTLP_TRACES_NAME`, say, or else `OTEL_EXPORTER_OTLP_NAME`.
    fn variable(self, name: &str) -> Option<NamedSetting> {
        let own = format!("OTEL_EXPORTER_OTLP_{}_{name}", self.name().to_uppercase());
        variable(&own).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }
}

/// A setting, and what the user calls it.
struct NamedSetting {
    name: String,
    value: String,
}

/// One that is empty is not set.
fn variable(name: &str) -> Option<NamedSetting> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_string();
    (!value.is_empty()).then(|| NamedSetting { name: name.into(), value })
}

fn option(setup: &Setup, name: &str) -> Option<NamedSetting> {
    setup.option(name).map(|value| NamedSetting { name: format!("{name}="), value: value.into() })
}

/// What is wrong with the variables that are malformed. The specification has them taken as not set.
#[derive(Default)]
pub struct Ignored(pub BTreeSet<String>);

impl Ignored {
    fn read<T>(
        &mut self,
        variable: Option<NamedSetting>,
        parse: impl FnOnce(NamedSetting) -> Result<T>,
    ) -> Option<T> {
        parse(variable?).inspect_err(|why| _ = self.0.insert(format!("{why}; it is ignored"))).ok()
    }
}

impl NamedSetting {
    /// The value is never quoted, since it may be a secret.
    fn refuse<T>(&self, why: &str) -> Result<T> {
        Err(format!("{}: {why}", self.name).into())
    }

    fn milliseconds(self) -> Result<Duration> {
        self.value
            .parse()
            .map(Duration::from_millis)
            .or_else(|_| self.refuse("expected a number of milliseconds"))
    }

    /// The place of the value among these words.
    fn choice(self, words: &[&str]) -> Result<usize> {
        let place = words.iter().position(|word| word.eq_ignore_ascii_case(&self.value));
        place.map_or_else(|| self.refuse(&format!("expected {}", words.join(" or "))), Ok)
    }

    fn file(self) -> Result<String> {
        crate::read_text(self.value.as_ref())
            .or_else(|error| self.refuse(&format!("cannot read the file: {error}")))
    }

    fn pairs(&self) -> Result<Vec<(String, String)>> {
        let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let pair = |pair: &str| match pair.split_once('=') {
            Some((key, value)) if !key.trim().is_empty() => Ok((decode(key), decode(value))),
            _ => self
                .refuse("expected KEY=VALUE, with commas between several; write a comma in a value as %2C"),
        };
        self.value.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect()
    }

    fn headers(&self) -> Result<HeaderMap> {
        let header = |(name, value): (String, String)| match (
            HeaderName::try_from(name),
            HeaderValue::try_from(value),
        ) {
            (Ok(name), Ok(value)) => Ok((name, value)),
            _ => self.refuse("a name or a value has a character that HTTP does not allow there"),
        };
        self.pairs()?.into_iter().map(header).collect()
    }

    /// A signal's own variable is its whole URL. Any other setting is a base.
    fn url(&self, signal: Signal) -> Result<Url> {
        let mut url = Url::parse(&self.value).or_else(|error| self.refuse(&error.to_string()))?;
        if !["http", "https"].contains(&url.scheme()) {
            return self.refuse("expected a URL of http or https");
        } else if !url.username().is_empty() || url.password().is_some() {
            return self.refuse("give credentials as a header, such as headers=Authorization=Basic%20...");
        } else if !self.name.contains(&signal.name().to_uppercase()) {
            url.set_path(&format!("{}/v1/{}", url.path().trim_end_matches('/'), signal.name()));
        }
        Ok(url)
    }
}

pub struct Settings {
    /// By [`Signal`].
    pub endpoints: [Endpoint; 3],
    /// The collector's name in messages.
    pub place: String,
    pub resource: Vec<KeyValue>,
    pub prefix: String,
    pub interval: Duration,
    pub is_delta: bool,
    pub ignored: Ignored,
}

impl Settings {
    /// `url` is what follows `otlp+`, if anything does.
    pub fn read(setup: &Setup, url: Option<&str>) -> Result<Self> {
        let mut ignored = Ignored::default();
        let disabled = variable("OTEL_SDK_DISABLED").filter(|_| url.is_none());
        if ignored.read(disabled, |given| given.choice(&["false", "true"])) == Some(1) {
            return Err("OTEL_SDK_DISABLED is true, so nothing is sent; to=otlp+http://HOST:4318 sends in spite of it".into());
        }
        let [traces, logs, metrics] = Signal::ALL.map(|signal| endpoint(setup, url, signal, &mut ignored));
        let ((traces, url), (logs, _), (metrics, _)) = (traces?, logs?, metrics?);
        let interval = |text: &str| humantime::parse_duration(text).ok().filter(|time| *time >= MIN_INTERVAL);
        let interval = match setup.parse_with("interval", "a time of at least 1s", interval)? {
            None => ignored.read(variable("OTEL_METRIC_EXPORT_INTERVAL"), NamedSetting::milliseconds),
            given => given,
        };
        let choose = |given: NamedSetting| given.choice(&["cumulative", "delta", "lowmemory"]);
        let temporality = (option(setup, "temporality").map(choose).transpose()?)
            .or_else(|| ignored.read(variable("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"), choose));
        let is_name = |text: &str| {
            text.starts_with(char::is_alphabetic)
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
        };
        let prefix = setup
            .parse_with("prefix", "a name such as shop.orders", |text| is_name(text).then(|| text.into()))?;
        Ok(Self {
            endpoints: [traces, logs, metrics],
            place: format!("otlp+{}", &url[..Position::AfterPort]),
            resource: resource(setup, &mut ignored)?,
            prefix: prefix.unwrap_or("tracetap".into()),
            interval: interval.unwrap_or(DEFAULT_INTERVAL).max(MIN_INTERVAL),
            is_delta: temporality.is_some_and(|choice| choice > 0),
            ignored,
        })
    }
}

fn endpoint(
    setup: &Setup,
    to: Option<&str>,
    signal: Signal,
    ignored: &mut Ignored,
) -> Result<(Endpoint, Url)> {
    let named = |signal: Signal| signal.variable("ENDPOINT").map(|given| given.url(signal));
    let theirs = named(signal);
    let (url, is_theirs) = match to {
        Some(to) => {
            let url = NamedSetting { name: "to=".into(), value: to.into() }.url(signal)?;
            let is_same = |theirs: Result<Url>| theirs.is_ok_and(|theirs| theirs.origin() == url.origin());
            let is_theirs = match theirs {
                Some(theirs) => is_same(theirs),
                // The variables that all signals share may be meant for another signal's collector.
                None => Signal::ALL.into_iter().filter_map(named).all(is_same),
            };
            (url, is_theirs)
        }
        None => {
            let spoken = |given: NamedSetting| {
                Ok((given.name.clone(), given.choice(&["http/protobuf", "grpc", "http/json"])?))
            };
            if let Some((name, 1..)) = ignored.read(signal.variable("PROTOCOL"), spoken) {
                let advice = "name that port, as in to=otlp+http://HOST:4318";
                return Err(format!("{name}: only http/protobuf is spoken; {advice}").into());
            }
            let default = NamedSetting { name: String::new(), value: DEFAULT_ENDPOINT.into() }.url(signal)?;
            let url = ignored.read(signal.variable("ENDPOINT"), |given| given.url(signal));
            (url.unwrap_or(default), theirs.is_none_or(|theirs| theirs.is_ok()))
        }
    };
    // The program's variables may be for another collector, whose secrets are not this one's to see.
    let variable = |name| signal.variable(name).filter(|_| is_theirs);
    let pem = |option, name| match crate::pem(setup, option)? {
        None => variable(name).map(NamedSetting::file).transpose(),
        given => Ok(given),
    };
    let tls = || -> Result<Pems> {
        let (cert, key) = (pem("cert", "CLIENT_CERTIFICATE")?, pem("tls-key", "CLIENT_KEY")?);
        Ok(Pems { ca: pem("ca", "CERTIFICATE")?, cert, key })
    };
    let headers = (option(setup, "headers").map(|given| given.headers()).transpose()?)
        .or_else(|| ignored.read(variable("HEADERS"), |given| given.headers()));
    let compresses = (setup.parse("compress", "true or false")?).unwrap_or_else(|| {
        ignored.read(variable("COMPRESSION"), |given| given.choice(&["none", "gzip"])) == Some(1)
    });
    let timeout = ignored.read(variable("TIMEOUT"), NamedSetting::milliseconds).unwrap_or(DEFAULT_TIMEOUT);
    let tls = (url.scheme() == "https").then(tls).transpose()?;
    Ok((Endpoint::new(&url, headers.unwrap_or_default(), compresses, timeout, tls)?, url))
}

fn resource(setup: &Setup, ignored: &mut Ignored) -> Result<Vec<KeyValue>> {
    let (node, pid) = (setup.node(), setup.pid());
    let service = match node.split_once('@') {
        Some((name, _)) if name != "nonode" => name.into(),
        _ => format!("unknown_service:{}", setup.program()),
    };
    // A recording knows its machine only by the node's name.
    let here = crate::read_text("/proc/sys/kernel/hostname".as_ref()).ok().filter(|_| !setup.is_replay());
    let host = here.as_deref().or(node.rsplit('@').next()).unwrap_or_default().trim_end().to_string();
    let defaults = [
        ("service.name", service),
        ("service.instance.id", format!("{host}/{pid}")),
        ("host.name", host),
        ("telemetry.sdk.name", "tracetap".into()),
        ("telemetry.sdk.version", env!("CARGO_PKG_VERSION").into()),
        ("telemetry.sdk.language", setup.language().into()),
        ("tracetap.node", node.into()),
    ];
    let mut all: BTreeMap<_, _> =
        defaults.into_iter().map(|(key, value)| (key.to_string(), text(value))).collect();
    all.insert("process.pid".into(), Any::Int(pid.into()));
    let pairs = |given: Option<NamedSetting>| given.map_or(Ok(Vec::new()), |given| given.pairs());
    let named = variable("OTEL_SERVICE_NAME").map(|given| ("service.name".into(), given.value));
    let given = ignored
        .read(variable("OTEL_RESOURCE_ATTRIBUTES"), |given| given.pairs())
        .unwrap_or_default()
        .into_iter()
        .chain(named)
        .chain(pairs(option(setup, "resource"))?);
    all.extend(given.map(|(key, value)| (key, text(value))));
    Ok(all.into_iter().map(|(key, value)| attribute(key, value)).collect())
}
