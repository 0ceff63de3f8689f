from trialforge.evaluators.evaluator import Evaluator
from trialforge.evaluators.forwarding import ForwardingEvaluator


def test_every_public_method_of_the_evaluator_reaches_other_machines():
    """Mend a failure with one line in `ForwardingEvaluator`."""
    public = {name for name in vars(Evaluator) if not name.startswith("_")}
    assert public == {name for name in vars(ForwardingEvaluator) if not name.startswith("_")} - {"forward"}
