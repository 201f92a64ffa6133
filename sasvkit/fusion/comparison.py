"""All rules side by side. Dev alone chooses among them."""

from collections.abc import Mapping

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import Record
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.inputs import Inputs
from sasvkit.fusion.rules import RULES
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.measure import Scored, measure
from sasvkit.report.tables import LABELS, cell
from sasvkit.report.text_table import TextTable

SHOWN = ("min_adcf", "act_adcf", "sasv_eer")


def compare_rules(sets: Mapping[str, Inputs], dev: str, costs: CostModel, normalised: bool = False) -> Record:
    dev_scores = sets[dev].as_dev() if dev in sets else None
    if dev_scores is None or dev_scores.missing_classes:
        raise SasvkitError("comparing rules needs dev scores with target, nontarget and spoof labels; score dev first.")
    labelled = {name: inputs for name, inputs in sets.items() if inputs.trials.labels is not None}
    rules: Record = {}
    refused = {}
    for method in RULES:
        try:
            fusion = Fusion.fit(method, dev_scores, costs, normalised)
            threshold = fusion.actual_threshold(costs)
            rules[method] = {
                name: measure(Scored(inputs.trials, fusion.apply(inputs.asv, inputs.cm), threshold=threshold), costs)
                for name, inputs in labelled.items()
            }
        except SasvkitError as error:
            refused[method] = str(error)
    choice = min(rules, key=lambda method: rules[method][dev]["min_adcf"])
    return {"cost_model": costs.name, "rules": rules, "refused": refused, "dev_choice": choice}


def comparison_table(comparison: Record) -> TextTable:
    rules = comparison["rules"]
    columns = [(name, key) for name in next(iter(rules.values())) for key in SHOWN]
    rows = [[method, *(cell(results[name], key) for name, key in columns)] for method, results in rules.items()]
    notes = [f"Refused {method}: {reason}" for method, reason in comparison["refused"].items()]
    notes += [f"Dev chooses {comparison['dev_choice']}."]
    headers = ["Rule", *(f"{name} {LABELS[key]}" for name, key in columns)]
    return TextTable(f"Fusion rules, cost model {comparison['cost_model']}", headers, rows, notes)
