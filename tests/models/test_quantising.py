import torch
from aftermap.core.jobs.landslides import BUNDLED_MODEL as BUNDLED
from aftermap.core.model_card import read_card
from aftermap.core.progress import Progress
from aftermap.models.landslide.network import OnPixels, load_segmenter
from aftermap.models.runtime.export import cached_graph
from aftermap.models.runtime.quantising import quantised, trial_pictures
from aftermap.models.runtime.quiet_openvino import openvino


def test_integers_are_used_only_where_they_agree_with_floats():
    card = read_card(BUNDLED)
    graph = openvino.Core().read_model(cached_graph(BUNDLED, card, True, Progress()))
    pictures = trial_pictures(card)[:3]
    assert quantised(graph, pictures) is not graph
    # One huge channel beside ordinary ones leaves those no levels, though floats are as good as before.
    network = load_segmenter(BUNDLED, card)
    conv_bn_relu = network.body.mixers[-2][1]
    with torch.no_grad():
        conv_bn_relu.weight[0], conv_bn_relu.bias[0] = 0, 1e4
        network.body.mixers[-1][0].weight[:, 0] = 0
    lopsided = openvino.convert_model(
        OnPixels(network), example_input=torch.from_numpy(pictures[:1]), input=[[1, -1, -1, 3]]
    )
    assert quantised(lopsided, pictures) is lopsided
