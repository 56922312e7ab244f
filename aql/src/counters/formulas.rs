//! Counters compiled for one GPU into arithmetic on a table of numbers, so that working them out
//! for a kernel looks nothing up and allocates nothing.

use super::expression::{Expression, Operator, Reduction, Step};
use super::{Counter, Definitions, Event, Instance, Shape, Source};
use crate::Error;
use std::collections::BTreeMap;

const MAX_CELLS: usize = 1 << 20;

/// A value for each of some instances, as cells of the table, in the order of the instances.
type Values = Vec<(Instance, usize)>;

enum Instruction {
    Constant(f64),
    Arithmetic(Operator, usize, usize),
    Reduce(Reduction, Vec<usize>),
}

/// One of the counters that were asked for.
pub struct Output {
    /// Its definition.
    pub counter: Counter,
    values: Values,
}

impl Output {
    /// Where each of its instances is.
    pub fn instances(&self) -> impl Iterator<Item = Instance> {
        self.values.iter().map(|&(instance, _)| instance)
    }

    /// Their values, in a table that [`Formulas::evaluate`] has completed.
    pub fn values(&self, table: &[f64]) -> impl Iterator<Item = f64> {
        self.values.iter().map(|&(_, cell)| table[cell])
    }
}

/// The table begins with the hardware's samples, and each instruction appends one cell.
pub struct Formulas {
    samples: usize,
    instructions: Vec<Instruction>,
    outputs: Vec<Output>,
}

impl Formulas {
    /// Compiles `counters` for hardware that delivers `samples`, in that order.
    pub fn new(
        definitions: &Definitions,
        counters: &[&Counter],
        shape: &Shape,
        samples: &[(Event, Instance)],
    ) -> Result<Self, Error> {
        let formulas = Self { samples: samples.len(), instructions: vec![], outputs: vec![] };
        let mut compiler =
            Compiler { definitions, shape, samples, known: BTreeMap::new(), formulas };
        for &counter in counters {
            for ingredient in definitions.ingredients(counter)? {
                compiler.counter(ingredient)?;
            }
            let values = compiler.known[counter.name.as_str()].clone();
            compiler.formulas.outputs.push(Output { counter: counter.clone(), values });
        }
        Ok(compiler.formulas)
    }

    /// The counters, in the order in which they were asked for.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// Appends what is derived to a `table` that holds the samples. As in AMD's tools, a division
    /// by zero gives 0.
    pub fn evaluate(&self, table: &mut Vec<f64>) {
        table.resize(self.samples, 0.0);
        for instruction in &self.instructions {
            let value = match *instruction {
                Instruction::Constant(value) => value,
                Instruction::Arithmetic(operator, left, right) => match operator {
                    Operator::Add => table[left] + table[right],
                    Operator::Subtract => table[left] - table[right],
                    Operator::Multiply => table[left] * table[right],
                    Operator::Divide => table[left] / table[right],
                },
                Instruction::Reduce(reduction, ref cells) => {
                    let values = cells.iter().map(|&cell| table[cell]);
                    match reduction {
                        Reduction::Sum => values.sum(),
                        Reduction::Mean => values.sum::<f64>() / cells.len() as f64,
                        Reduction::Min => values.fold(f64::INFINITY, f64::min),
                        Reduction::Max => values.fold(f64::NEG_INFINITY, f64::max),
                    }
                }
            };
            table.push(if value.is_finite() { value } else { 0.0 });
        }
    }
}

struct Compiler<'a> {
    definitions: &'a Definitions,
    shape: &'a Shape,
    samples: &'a [(Event, Instance)],
    known: BTreeMap<&'a str, Values>,
    formulas: Formulas,
}

impl<'a> Compiler<'a> {
    /// All that `counter` refers to is already known.
    fn counter(&mut self, counter: &'a Counter) -> Result<(), Error> {
        if !self.known.contains_key(counter.name.as_str()) {
            let values = match &counter.source {
                Source::Hardware(event) => self.sampled(event),
                Source::Derived(expression) => self.expression(expression),
            };
            let values = values.map_err(|error| Error(format!("{}: {error}", counter.name)))?;
            self.known.insert(&counter.name, values);
        }
        Ok(())
    }

    fn sampled(&self, event: &Event) -> Result<Values, Error> {
        let of_event = self.samples.iter().enumerate().filter(|(_, sample)| sample.0 == *event);
        let mut values: Values = of_event.map(|(cell, &(_, instance))| (instance, cell)).collect();
        values.sort_unstable();
        if values.is_empty() { Err(Error::new("this GPU does not count it")) } else { Ok(values) }
    }

    fn expression(&mut self, expression: &Expression) -> Result<Values, Error> {
        let mut stack: Vec<Values> = Vec::new();
        let pop = |stack: &mut Vec<Values>| stack.pop().expect("the parser gave it operands");
        for step in &expression.steps {
            let values = match step {
                Step::Number(value) => self.constant(*value)?,
                Step::Name(name) => match self.known.get(name.as_str()) {
                    Some(values) => values.clone(),
                    None => self.constant(self.shape.constant(name).unwrap_or_default())?,
                },
                Step::Accumulate(name, mode) => {
                    self.sampled(&self.definitions.accumulated(name, *mode)?)?
                }
                Step::Arithmetic(operator) => {
                    let right = pop(&mut stack);
                    self.arithmetic(*operator, &pop(&mut stack), &right)?
                }
                Step::Reduce(reduction, axes) => self.reduce(*reduction, axes, pop(&mut stack))?,
                Step::Select(axis, ranges) => {
                    let mut values = pop(&mut stack);
                    values.retain(|(instance, _)| {
                        ranges.iter().any(|range| range.contains(&instance.0[*axis].unwrap_or(0)))
                    });
                    if values.is_empty() {
                        return Err(Error::new("it selects an instance that this GPU lacks"));
                    }
                    values
                }
            };
            stack.push(values);
        }
        Ok(pop(&mut stack))
    }

    fn constant(&mut self, value: f64) -> Result<Values, Error> {
        Ok(vec![(Instance::default(), self.append(Instruction::Constant(value))?)])
    }

    /// Instance by instance. A single value goes with every instance of the other side.
    fn arithmetic(
        &mut self,
        operator: Operator,
        left: &Values,
        right: &Values,
    ) -> Result<Values, Error> {
        if left.len() != right.len() && left.len().min(right.len()) != 1 {
            return Err(Error(format!(
                "it combines {} instances with {}: reduce one side first",
                left.len(),
                right.len()
            )));
        }
        let longer = if right.len() > left.len() { right } else { left };
        let pairs = left.iter().cycle().zip(right.iter().cycle());
        let combined = longer.iter().zip(pairs).map(|(&(instance, _), (left, right))| {
            Ok((instance, self.append(Instruction::Arithmetic(operator, left.1, right.1))?))
        });
        combined.collect()
    }

    fn reduce(&mut self, how: Reduction, axes: &[usize], values: Values) -> Result<Values, Error> {
        let mut groups: BTreeMap<Instance, Vec<usize>> = BTreeMap::new();
        for (instance, cell) in values {
            let mut rest = if axes.is_empty() { Instance::default() } else { instance };
            for &axis in axes {
                rest.0[axis] = None;
            }
            groups.entry(rest).or_default().push(cell);
        }
        let reduced =
            |(instance, cells)| Ok((instance, self.append(Instruction::Reduce(how, cells))?));
        groups.into_iter().map(reduced).collect()
    }

    fn append(&mut self, instruction: Instruction) -> Result<usize, Error> {
        let cell = self.formulas.samples + self.formulas.instructions.len();
        if cell >= MAX_CELLS {
            return Err(Error(format!("a set of counters may take at most {MAX_CELLS} steps")));
        }
        self.formulas.instructions.push(instruction);
        Ok(cell)
    }
}
