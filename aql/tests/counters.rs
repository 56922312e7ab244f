//! Expressions, names and the planning of passes.

use ringtrace_aql::Error;
use ringtrace_aql::counters::*;
use std::collections::BTreeSet;

fn event(block: &str, id: u32) -> Event {
    Event { block: block.into(), id, accumulate: 0 }
}

/// The instances of `X`, where `A` is 1 to 4 on two dies of two engines, and `B` is 10.
fn evaluate(text: &str) -> Result<String, Error> {
    let mut definitions = Definitions::built_in("none");
    definitions.read(&format!("A = SQ:1\nB = GRBM:1\nX = {text}"))?;
    let place = |at: u16| Instance::default().at("XCD", at / 2).at("SE", at % 2);
    let mut samples: Vec<_> = (0..4).map(|at| (event("SQ", 1), place(at))).collect();
    samples.push((event("GRBM", 1), Instance::default()));
    samples.push((Event { accumulate: 2, ..event("SQ", 1) }, Instance::default()));
    let wanted = [definitions.find("X")?];
    let formulas = Formulas::new(&definitions, &wanted, &Shape::nominal("none"), &samples)?;
    let mut table = vec![1.0, 2.0, 3.0, 4.0, 10.0, 77.0];
    formulas.evaluate(&mut table);
    let output = &formulas.outputs()[0];
    let shown = output.instances().zip(output.values(&table)).map(|(at, it)| format!("{at}:{it}"));
    Ok(shown.collect::<Vec<_>>().join(", "))
}

#[test]
fn expressions_are_worked_out_instance_by_instance() {
    for (text, expected) in [
        ("1 + 2 * 3 - 4 - 1", ":2"),
        ("(1+2)*3/2/.5 + 1e-1*10", ":10"),
        ("B / 0", ":0"),
        ("simd_count / simd_per_cu", ":8"),
        ("B - A * A", "XCD=0 SE=0:9, XCD=0 SE=1:6, XCD=1 SE=0:1, XCD=1 SE=1:-6"),
        ("reduce(A, sum) + 100 * reduce(A, max) + 1000 * reduce(A, min)", ":1410"),
        ("reduce(A,avr)", ":2.5"),
        ("reduce(A, sum, [DIMENSION_XCC])", "SE=0:4, SE=1:6"),
        (
            "select(A, [DIMENSION_XCC=[1], DIMENSION_SHADER_ENGINE=[0:1,5]])",
            "XCD=1 SE=0:3, XCD=1 SE=1:4",
        ),
        ("accumulate(A, HIGH_RES)", ":77"),
        ("Y * Y\nY = B + 1", ":121"),
    ] {
        assert_eq!(evaluate(text).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn bad_expressions_say_what_is_wrong() {
    let doubling: String = (0..30).map(|n| format!("\nY{n} = Y{0} + Y{0}", n + 1)).collect();
    assert_eq!(evaluate(&format!("Y0{doubling}\nY30 = 1")).unwrap(), ":1073741824");
    for (text, reason) in [
        ("A +", "line 3: expected a number, a name or `(` at the expression's end"),
        ("A B", "expected an operator at \"B\""),
        ("reduce(A, mean)", "expected sum, avr, min or max"),
        ("sqrt(A)", "no function sqrt"),
        ("Y\nY = X", "refers to itself"),
        ("BB", "did you mean B?"),
        ("accumulate(B, LOW_RES)", "SQ block"),
        ("A + reduce(A, sum, [DIMENSION_XCC])", "combines 4 instances with 2"),
        ("select(A, [DIMENSION_XCC=[2]])", "this GPU lacks"),
        (&"(".repeat(1000), "nest at most 64"),
        (&"1+".repeat(10_000), "at most 16384 bytes"),
    ] {
        let error = evaluate(text).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn letter_case_matters_only_between_two_counters() {
    let mut definitions = Definitions::built_in("gfx942");
    definitions.read("Waves = 1\nWAVES = 2\n[gfx90a]\nOTHER = 3").unwrap();
    assert_eq!(definitions.find("sq_insts_lds").unwrap().source.to_string(), "SQ:65");
    assert_eq!(definitions.find("Waves").unwrap().name, "Waves");
    assert!(definitions.find("waves").unwrap_err().to_string().contains("WAVES or Waves"));
    assert!(definitions.find("OTHER").is_err());
}

fn plan(counters: &[Vec<Event>], registers: u32) -> Result<Plan, Error> {
    let needs: Vec<_> = counters.iter().map(|it| ("X", it.iter().cloned().collect())).collect();
    plan_passes(&needs, |_| Ok(registers))
}

fn fits<'a>(pass: impl Iterator<Item = &'a Vec<Event>>, registers: usize) -> bool {
    let events: BTreeSet<_> = pass.flatten().collect();
    events.iter().all(|one| events.iter().filter(|it| it.block == one.block).count() <= registers)
}

#[test]
fn no_way_of_sharing_counters_out_has_fewer_passes() {
    let mut seed = 1u64;
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) % below
    };
    for _ in 0..200 {
        let mut counter = || {
            let events = 1 + random(3);
            (0..events).map(|_| event(["A", "B"][random(2) as usize], random(9) as u32)).collect()
        };
        let counters: Vec<Vec<Event>> = (0..7).map(|_| counter()).collect();
        let Plan { passes, is_fewest } = plan(&counters, 3).unwrap();
        let mut placed = passes.concat();
        placed.sort();
        assert!(is_fewest && placed == Vec::from_iter(0..7));
        assert!(passes.iter().all(|pass| fits(pass.iter().map(|&at| &counters[at]), 3)));

        let fewer = passes.len() - 1;
        let works = |way: usize| {
            let pass_of = |at: usize| way / fewer.pow(at as u32) % fewer;
            let members = |pass| (0..7).filter(move |&at| pass_of(at) == pass);
            (0..fewer).all(|pass| fits(members(pass).map(|at| &counters[at]), 3))
        };
        assert!(!(0..fewer.pow(7)).any(works), "{counters:?}");
    }
}

#[test]
fn some_counters_cannot_share_a_pass_or_have_one() {
    let level = |accumulate| vec![event("SQ", 5), Event { accumulate, ..event("SQ", 5) }];
    assert_eq!(plan(&[level(1), level(2), level(1)], 8).unwrap().passes, [vec![0, 2], vec![1]]);
    assert!(plan(&[level(1)], 1).unwrap_err().to_string().contains("more counter registers"));
}

#[test]
fn a_search_that_gives_up_says_so() {
    let pairs = (0..14).flat_map(|one| (0..one).map(move |other| [one, other]));
    let counters: Vec<_> = pairs.map(|pair| pair.map(|id| event("A", id)).to_vec()).collect();
    let Plan { passes, is_fewest } = plan(&counters, 4).unwrap();
    assert!(!is_fewest && passes.concat().len() == counters.len());
}
