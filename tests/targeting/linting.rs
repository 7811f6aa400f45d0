//! Each common mistake gets a span and a fix, and a correct target gets nothing.

use saltscope::engine::target::{
    Diagnostic, MAX_LENGTH, MAX_NESTING, MAX_PATTERN, MAX_WORDS, Target,
};

use crate::support::fleet::{FleetFixture, flagged};

/// What was typed, the span that is pointed at, and the fix.
#[rustfmt::skip]
const MISTAKES: &[(&str, &str, &str)] = &[
    ("-C (web1 or web2 or db1)", "(web1", "-C ( web1 or web2 or db1 )"),
    ("-C not (G@env:prod)", "(G@env:prod)", "-C not ( G@env:prod )"),
    ("-C not(web1)", "not(web1)", "-C not ( web1 )"),
    ("-C ( web1 or G@os:Debian)", "G@os:Debian)", "-C ( web1 or G@os:Debian )"),
    ("-C ( web1 or db1", "(", "-C ( web1 or db1 )"),
    ("-C web1 )", ")", "-C web1"),
    ("-C web* AND G@env:prod", "AND", "-C web* and G@env:prod"),
    ("-C web1 || db1 || mac1", "||", "-C web1 or db1 or mac1"),
    ("-C web* && NOT web1", "&&", "-C web* and not web1"),
    ("-C web1 db1", "web1 db1", "-C web1 or db1"),
    ("-C web1 web2 db1", "web1 web2 db1", "-C L@web1,web2,db1"),
    ("-C rocky", "rocky", "-C G@os:Rocky"),
    ("-C G@env:prod and (G@os:Rocky or G@os:Debian)", "(G@os:Rocky", "-C G@env:prod and ( G@os:Rocky or G@os:Debian )"),
    ("-C web* G@env:prod", "web* G@env:prod", "-C web* and G@env:prod"),
    ("-C G@env:prod and web1 db1", "web1 db1", "-C G@env:prod and ( web1 or db1 )"),
    ("-C ( web1 db1 )", "web1 db1", "-C ( web1 or db1 )"),
    ("-C not web1 db1", "web1 db1", "-C not ( web1 or db1 )"),
    ("-E (?i)web1|db1$", "(?i)web1|db1$", "-E (?i)(web1|db1)$"),
    ("-C not not web1", "not not", "-C web1"),
    ("-C web1 and", "and", "-C web1"),
    ("-C !web1", "!web1", "-C not web1"),
    ("-C not g@os:Rocky", "g@os:Rocky", "-C not G@os:Rocky"),
    ("-C X@os:Rocky", "X@os:Rocky", "-C G@os:Rocky"),
    ("G@os:Rocky", "G@os:Rocky", "-C G@os:Rocky"),
    ("web1 or db1", "web1 or db1", "-C web1 or db1"),
    ("-G G@os:Rocky", "G@os:Rocky", "-C G@os:Rocky"),
    ("os:Rocky", "os:Rocky", "-G os:Rocky"),
    ("-C web* and tier:frontend", "tier:frontend", "-C web* and I@tier:frontend"),
    ("prodweb", "prodweb", "-N prodweb"),
    ("-C db1 or web* and G@env:prod", "web* and G@env:prod", "-C db1 or ( web* and G@env:prod )"),
    ("-C N@webordb and G@env:prod", "N@webordb", "-C ( N@webordb ) and G@env:prod"),
    ("-C not N@prodweb", "N@prodweb", "-C not ( N@prodweb )"),
    ("-C not N@notprod", "N@notprod", "-C not ( N@notprod )"),
    ("-C G@name:Rocky Linux", "G@name:Rocky Linux", "-C G@name:Rocky?Linux"),
    ("-C L@web1, db1", "L@web1, db1", "-C L@web1,db1"),
    ("-C G@os", "G@os", "-C G@os:*"),
    ("-G os=Rocky", "os=Rocky", "-G os:Rocky"),
    ("-G os: Rocky", "os: Rocky", "-G os:Rocky"),
    ("-C G@os: Rocky", "G@os: Rocky", "-C G@os:Rocky"),
    ("-G os:\"Rocky\"", "os:\"Rocky\"", "-G os:Rocky"),
    ("-G OS:Rocky", "OS:Rocky", "-G os:Rocky"),
    ("-G o*:Rocky", "o*:Rocky", "-G os:Rocky"),
    ("-C not G@evn:prod", "G@evn:prod", "-C not G@env:prod"),
    ("-G cloud:zoen:eu-1a", "cloud:zoen:eu-1a", "-G cloud:zone:eu-1a"),
    ("-G os:Rokcy", "os:Rokcy", "-G os:Rocky"),
    ("-G tier:data", "tier:data", "-I tier:data"),
    ("-C wbe* or db1", "wbe*", "-C web* or db1"),
    ("-G os:(Rocky|Debian)", "os:(Rocky|Debian)", "-P os:(Rocky|Debian)$"),
    ("-C web* and G@os:Rocky,Debian", "G@os:Rocky,Debian", "-C web* and ( G@os:Rocky or G@os:Debian )"),
    ("web{1,2}", "web{1,2}", "web[12]"),
    ("{web,db}1", "{web,db}1", "-C web1 or db1"),
    ("web.*", "web.*", "web*"),
    ("web[^1]", "web[^1]", "web[!1]"),
    ("web[1,2]", "web[1,2]", "web[12]"),
    ("web1,db1", "web1,db1", "-L web1,db1"),
    ("-L web*", "web*", "web*"),
    ("-L web1 web2,db1", "web1 web2,db1", "-L web1,web2,db1"),
    ("-L web1,", "web1,", "-L web1"),
    ("-L web1,mca1", "web1,mca1", "-L web1,mac1"),
    ("-C E@web1", "E@web1", "-C E@web1$"),
    ("-C P@env:prod", "P@env:prod", "-C P@env:prod$"),
    ("-E web1|db1$", "web1|db1$", "-E (web1|db1)$"),
    ("-C E@web*", "E@web*", "-C E@web.*"),
    ("-C P@os:*", "P@os:*", "-C P@os:.*"),
    ("-C E@*c1", "E@*c1", "-C E@.*c1"),
    (r"-P os:\D+\Z", r"os:\D+\Z", r"-P os:[^\d]+$"),
    (r"-J tier:\A\S\W?.*", r"tier:\A\S\W?.*", r"-J tier:^[^\s][^\w]?.*"),
    ("-P os:(?P<name>rocky)", "os:(?P<name>rocky)", "-P os:(rocky)"),
    ("-P roles:(web|postgres)", "roles:(web|postgres)", "-C P@roles:(web|postgres) or G@roles:postgres"),
    ("-G roles:post*", "roles:post*", "-C G@roles:postgres"),
    ("-G managed:yes", "managed:yes", "-G managed:true"),
    ("-G weight:1.10", "weight:1.10", "-G weight:1.1"),
    ("-G owner:null", "owner:null", "-G owner:none"),
    ("-G cpus:>4", "cpus:>4", "-P cpus:(8|16)$"),
    ("-S 192.0.2.7/24", "192.0.2.7/24", "-S 192.0.2.0/24"),
    ("-C S@192.0.2.*", "S@192.0.2.*", "-C S@192.0.2.0/24"),
    ("-C G@ipv4:192.0.2.0/24", "G@ipv4:192.0.2.0/24", "-C S@192.0.2.0/24"),
    ("--delimiter=/ -J tier/front", "tier/front", "-C J/@tier/front"),
    ("--delimiter=/ -C web* and G@os/Rocky", "web* and G@os/Rocky", "-C web* and G/@os/Rocky"),
    ("-N question", "question", "-C ( web? )"),
    ("-C N@globs", "N@globs", "-C ( web* or db* )"),
    ("-N delimited", "delimited", "-C ( G/@os/Rocky )"),
    ("-N circle", "circle", "-C ( ( web1 ) )"),
    ("-N dangling", "dangling", "-C ( ( web* ) )"),
    ("-N phrase", "phrase", "-C ( mac* or N@pair )"),
    ("-N prodwbe", "prodwbe", "-N prodweb"),
    ("-C G@os:Rocky and G@os:Debian", "G@os:Rocky and G@os:Debian", "-C ( G@os:Rocky or G@os:Debian )"),
];

#[test]
fn each_mistake_gets_a_span_and_a_fix() {
    let fixture = FleetFixture::office();
    let faults = MISTAKES.iter().filter_map(|&(typed, span, fix)| {
        let (target, fix) = (flagged(typed), flagged(fix));
        let found = fixture.preview(&target).diagnostics;
        let is_right = matches!(&found[..], [only] if target.text[only.span.clone()] == *span && only.fix.as_ref() == Some(&fix));
        let fixed = fixture.preview(&fix);
        let works = fixed.is_valid() && !fixed.matching.is_empty() && fixed.diagnostics.is_empty();
        (!is_right || !works).then(|| format!("{typed}: {found:?}, then {:?}", fixed.diagnostics))
    });
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// A target may have several mistakes, so one that was invalid may still be.
#[test]
fn every_fix_removes_its_diagnostic_and_keeps_a_valid_target_valid() {
    #[rustfmt::skip]
    const WORDS: &[&str] = &[
        "web1", "db1", "web*", "wbe*", "rocky", "G@os:Rocky", "G@evn:prod", "os:Rocky", "N@webordb", "L@web1,", "!web1",
        "(web1", "db1)", "(G@env:prod", "G@os:Debian)", "(web*)", "(", ")", "and", "and", "or", "or", "not", "AND", "||",
    ];
    let (fixture, mut rng) = (FleetFixture::office(), fastrand::Rng::with_seed(20));
    let mut faults = Vec::new();
    for _ in 0..3_000 {
        let words: Vec<_> = (0..rng.usize(1..7))
            .map(|_| WORDS[rng.usize(..WORDS.len())])
            .collect();
        let before = fixture.compound(&words.join(" "));
        for diagnostic in &before.diagnostics {
            let Some(fix) = &diagnostic.fix else { continue };
            let after = fixture.preview(fix);
            let is_same = |it: &&Diagnostic| {
                (&it.message, &it.span) == (&diagnostic.message, &diagnostic.span)
            };
            let stays = after.diagnostics.iter().any(|it| is_same(&it))
                && fix.text.len() == before.target().text.len();
            if stays || (before.is_valid() && !after.is_valid()) {
                faults.push(format!(
                    "{} -> {}: {}",
                    words.join(" "),
                    fix.text,
                    diagnostic.message
                ));
            }
        }
    }
    faults.sort_by_key(String::len);
    assert!(
        faults.is_empty(),
        "{}\n{}",
        faults.len(),
        faults[..faults.len().min(25)].join("\n")
    );
}

#[test]
fn no_fix_is_offered_where_it_would_widen_or_break_the_target() {
    let fixture = FleetFixture::office();
    for typed in ["-C L@db1,mac1 and web*", "-C not !web1"] {
        let found = fixture.preview(&flagged(typed)).diagnostics;
        assert!(
            !found.is_empty() && found.iter().all(|it| it.fix.is_none()),
            "{typed}: {found:?}"
        );
    }
    let spaced = fixture
        .preview(&flagged("--delimiter=/ -J tier/front or *"))
        .diagnostics;
    assert!(!spaced.is_empty());
    assert!(
        spaced
            .iter()
            .flat_map(|it| &it.fix)
            .all(|fix| !fix.text.contains("J/@"))
    );
}

#[test]
fn ordinary_targets_get_no_diagnostic() {
    let fixture = FleetFixture::office();
    for typed in [
        "*",
        "web*",
        "web[12]",
        "-L web1, db1",
        "-L web1 db1",
        "-E web",
        r"-E ^(web|db)\d+$",
        "-E web1$|db1$",
        "-G os:rocky",
        "-G roles:postgres",
        "-G cloud:zone:eu-*",
        "-G *:rocky",
        "-P os:(Rocky|Debian)",
        "-I tier:front*",
        "-S 192.0.2.0/24",
        "-N prodweb",
        "-N pair",
        "--delimiter=/ -G cloud/zone/eu-1a",
        "-C web* and not G@os:Debian",
        "-C N@prodweb and G@os:Rocky",
        "-C N@webordb or mac1",
        "-C web* not web1",
        "-C not N@pair",
        "-C ( web* or db* ) and G@env:prod",
        "-C E@(web|db)1$ and I@tier:*",
    ] {
        let preview = fixture.preview(&flagged(typed));
        assert_eq!(preview.diagnostics, [], "{typed}");
        assert!(!preview.matching.is_empty(), "{typed}");
    }
}

#[test]
fn a_suggestion_gives_no_pillar_value_away() {
    let diagnostics = FleetFixture::office()
        .compound("I@db:password:hunter")
        .diagnostics;
    assert_eq!(diagnostics.len(), 1);
    assert!(!format!("{diagnostics:?}").contains("hunter2"));
}

#[test]
fn every_prefix_of_a_target_is_valid_or_has_a_diagnostic() {
    let fixture = FleetFixture::office();
    let odd = [
        r"-C é(@ P@é:é*|(?P<é é) not(é L@é,, S@é/ ret@é:é",
        "-L é, é é",
        "-N é",
    ];
    for target in MISTAKES.iter().map(|row| row.0).chain(odd).map(flagged) {
        for (end, _) in target.text.char_indices() {
            let start = Target {
                text: target.text[..end].into(),
                ..target.clone()
            };
            let preview = fixture.preview(&start);
            assert!(
                preview.is_valid()
                    || (preview.matching.is_empty() && !preview.diagnostics.is_empty()),
                "{start:?}"
            );
        }
    }
}

#[test]
fn targets_past_the_limits_are_refused_and_real_ones_are_not() {
    let mut fixture = FleetFixture::office();
    let groups = fixture.master.nodegroups.as_mut().unwrap();
    groups.extend((0..30).map(|at| {
        (
            format!("bomb{at}"),
            format!("N@bomb{0} or N@bomb{0}", at + 1).into(),
        )
    }));
    groups.insert("bomb30".into(), "web*".into());
    let nested = |depth| format!("{}web1{}", "not ( ".repeat(depth), " )".repeat(depth));
    for (text, cause) in [
        ("x".repeat(MAX_LENGTH + 1), "over 16 MiB"),
        (format!("E@{}", "x".repeat(MAX_PATTERN + 1)), "over 64 KiB"),
        (vec!["web1"; MAX_WORDS].join(" or "), "over 4,000 words"),
        (nested(MAX_NESTING + 1), "over 64 deep"),
        ("N@bomb0".into(), "over 4,000 words"),
    ] {
        let preview = fixture.compound(&text);
        assert!(
            !preview.is_valid() && preview.diagnostics[0].message.contains(cause),
            "{cause}"
        );
    }
    assert_eq!(
        fixture.names(&fixture.compound(&nested(MAX_NESTING)).matching),
        "web1"
    );
    let ids: Vec<_> = (0..100_000).map(|number| format!("web{number}")).collect();
    assert_eq!(
        fixture.names(&fixture.compound(&format!("L@{}", ids.join(","))).matching),
        "web1 web10 web2"
    );
}

#[test]
fn a_regex_that_cannot_be_evaluated_is_unknown_and_says_so() {
    let fixture = FleetFixture::new(
        &format!(
            r#"{{"minions": {{"{}c": {{}}, "aab": {{}}}}}}"#,
            "a".repeat(60)
        ),
        "3007.16",
    );
    let runaway = fixture.compound(r"not E@(a*)*\1b");
    assert_eq!((runaway.matching.len(), runaway.unknown.len()), (0, 1));
    assert!(runaway.diagnostics[0].message.contains("too many steps"));
    let named = fixture.compound(r"E@\N{DASH}");
    assert_eq!(
        (
            named.unknown.len(),
            named.match_call().unwrap().fun.as_str()
        ),
        (2, "match.compound")
    );
}
