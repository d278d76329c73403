"""The pH SVM beside scikit-learn's SVC, on a simulated record of one-minute samples."""

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from benchmarks import Row, seconds
from seatrue.ph import PhModel
from seatrue.ph.simulate import sonde

ROWS = 78_701
INPUTS = ["salinity", "temp", "oxygen", "depth", "chl"]


def record(seed):
    table = sonde(ROWS, seed, minutes=1)
    return table.assign(ph=table.ph.clip(7.7, 8.1))


def run():
    table, later = record(0), record(1)[::10]
    model = PhModel(inputs=INPUTS, method="svm")
    ours = seconds(lambda: model.fit(table), repeats=7)
    peer = make_pipeline(MinMaxScaler(), SVC(kernel="linear"))
    theirs = seconds(lambda: peer.fit(table[INPUTS], table.ph.astype(str)), repeats=1)
    yield Row(
        "pH SVM fit against SVC",
        theirs / ours,
        100,
        f"{ours:.2f} s with the choice of C and ten held-out blocks, against {theirs:.1f} s for "
        f"one fit; both on all {ROWS:,} simulated rows",
    )
    accuracy = 100 * model.score(later)
    peer_accuracy = 100 * peer.score(later[INPUTS], later.ph.astype(str))
    yield Row(
        "pH SVM accuracy over SVC's less one point",
        accuracy / (peer_accuracy - 1),
        1,
        f"{accuracy:.1f}% against {peer_accuracy:.1f}% on another simulated record",
    )
