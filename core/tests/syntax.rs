//! Descriptions and pipelines.

use tracetap_core::model::description::Description;
use tracetap_core::model::pipeline::Pipeline;
use tracetap_core::model::pipeline::StageText;
use tracetap_core::model::pipeline::conceal;
use tracetap_core::model::pipeline::expand;
use tracetap_core::model::pipeline::quote;
use tracetap_core::model::pipeline::rewrite;
use tracetap_core::model::probe::Location;
use tracetap_core::model::probe::Probe;
use tracetap_core::model::probe::Shape;

fn probe(module: &str, function: &str, alias: &str) -> &'static Probe {
    &Probe::family(
        Location { module, function, function_alias: Some(alias), module_prefix: 0 },
        &[Shape::new("erlang", "function-entry", &[]).leak()],
    )[0]
}

fn random_text(random: &mut fastrand::Rng) -> String {
    let alphabet: Vec<_> = "ab:,|*?[]\\\"' \t\n\r{}$;=/-!ué日\u{1b}\u{a0}".chars().collect();
    (0..random.usize(1..12)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
}

#[test]
fn missing_fields_on_the_left_match_anything() {
    let seq = probe("lists", "seq/2", "seq");
    let matches = |text: &str| Description::parse(text).unwrap().matches(seq);
    for text in [
        "function-entry",
        "seq:",
        "seq/2:*",
        "lists::",
        "erlang:::",
        "erlang*:l?st[a-s]:s**:*-entry",
        "erlang$target:::",
    ] {
        assert!(matches(text), "{text}");
    }
    for text in ["seq", "seq/3:", "list::", "erlang1:::", r"s\*:", "[!s]eq:"] {
        assert!(!matches(text), "{text}");
    }
}

#[test]
fn any_probe_s_name_and_any_value_survive_a_pipeline() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let [module, function, value] = [(); 3].map(|()| random_text(&mut random));
        let (it, other) = (probe(&module, &function, ""), probe(&module, &format!("{function}x"), ""));
        let pipeline =
            Pipeline::parse(&format!("{},BEGIN|mine key={}", it.full_name, quote(&value))).unwrap();
        assert!(pipeline.probes[0].matches(it) && !pipeline.probes[0].matches(other), "{}", it.full_name);
        assert_eq!(
            pipeline.stages,
            [StageText { backend: "mine".into(), options: vec![("key".into(), value)] }]
        );
    }
}

#[test]
fn any_text_is_either_a_pipeline_or_has_a_reason_not_to_be() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..20_000 {
        let text = random_text(&mut random) + &random_text(&mut random);
        match Pipeline::parse(&text) {
            Ok(pipeline) => assert!(pipeline.probes.len() + pipeline.stages.len() > 0),
            Err(error) => assert!(!error.to_string().is_empty()),
        }
    }
}

#[test]
fn a_pipeline_from_a_windows_file_reads_like_a_clean_one() {
    let read = |text| format!("{:?}", Pipeline::parse(text).unwrap());
    assert_eq!(
        read("\u{feff}\r\na:b , c\r\n  tasks='x y'\r\n| one\tk=v \r\n\r\n| two\r\n"),
        read("a:b,c tasks=\"x y\"|one k=v|two")
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    for (text, limit) in [
        ("a".repeat(3000), "2048 bytes"),
        ("a ".repeat(3 << 20), "4 MB"),
        (format!("a{}", "|b".repeat(8)), "7 backends"),
    ] {
        assert!(Pipeline::parse(&text).unwrap_err().to_string().contains(limit));
    }
}

#[test]
fn secrets_are_concealed_and_nothing_else_is() {
    for (options, shown) in [
        ("to=nats://me:hush@a:1,b:2/N", "to=nats://***@a:1,b:2/N"),
        ("to='nats://me:hu/s@h @a/N'", "to=nats://***@a/N"),
        ("to=otlp+https://a/v1?key=hush", "to=otlp+https://a/v1?***"),
        ("to=https://a/?who=me@hush", "to=https://***"),
        ("header='Authorization: hush' API_KEY=hush every=2", "header=*** API_KEY=*** every=2"),
        ("ca='-----BEGIN CERTIFICATE-----\nhush'", "ca=***"),
        ("to=unix:///run/a@b  key='x'", "to=unix:///run/a@b  key='x'"),
    ] {
        assert_eq!(conceal(&format!("a:::b | any {options}")), format!("a:::b | any {shown}"));
    }
    for mistake in [
        "a | any nats://me:hush@a/N",
        "a | any https://a/?key=hush",
        "a nats://me:hush@a/N",
        "a | any header=Key: hush",
    ] {
        let message = Pipeline::parse(mistake).unwrap_err().to_string();
        assert!(!message.contains("hush"), "{message}");
    }
}

#[test]
fn the_environment_fills_in_secrets_and_urls() {
    let options = |text: &str| {
        let options = Pipeline::parse(&expand(&format!("a | any {text}"))?)?.stages.remove(0).options;
        Ok::<_, tracetap_core::Error>(options.into_iter().map(|(_, value)| value).collect::<Vec<_>>())
    };
    #[allow(unsafe_code, reason = "it sets the environment")]
    // SAFETY: the other tests read the environment only through the standard library, which locks it.
    unsafe {
        std::env::set_var("TRACETAP_SET", "tracetap-core")
    };
    let name = "${TRACETAP_SET}";
    assert_eq!(
        options(&format!("to=x://me:{name}@{name}/ token='${{ {name}' a={name} text=a{name}")).unwrap(),
        ["x://me:tracetap%2Dcore@tracetap-core/", "${ tracetap-core", "tracetap-core", &format!("a{name}")]
    );
    assert!(options("token=${TRACETAP_UNSET}").unwrap_err().to_string().starts_with("${TRACETAP_UNSET}: "));
}

#[test]
fn a_rewritten_pipeline_keeps_odd_names_and_empty_words() {
    let text = "a | '' 'odd name'= '|'=1";
    let add = |stage: &mut StageText| stage.options.push(("added".into(), "a b".into()));
    let rewritten = rewrite(text, |stage| (add(stage), Ok::<_, ()>(())).1).unwrap();
    let mut stages = Pipeline::parse(text).unwrap().stages;
    stages.iter_mut().for_each(add);
    assert_eq!(Pipeline::parse(&rewritten).unwrap().stages, stages);
}
