"""What awkward arguments may find, under the topics of docs/pytorch.md that list it.

A finding is a call, and then how plait differs: it `accepts` or `refuses` what PyTorch does not, or
gives other `values`, or another `kind` of shape and dtype. Each pattern is searched for in that.
"""

import re

DIFFERENCES = {
    "Size": [r"=1180591620717411303424 (accepts|refuses)", r"refuses: .*fewer than 2\^60 elements"],
    "Integer operands": [r"shift__ 1=-?\d{13,} values"],
    "Pointwise ops": [r"=number accepts: TypeError", r"^(heaviside|lerp) .* accepts"],
    "Special functions": [r"polygamma\S* .*\d{13}.* values"],
    "[`fft`, `stft`, windows](fourier.md)": [
        r"^(fft.rfftfreq 0=-1 refuses|fft.fftshift 0=0-d accepts|stft 0=empty accepts)",
        r"^(\w+_window|signal.windows.\w+) \S+=(nan|-?inf|1e\+300) (values|refuses)",
        r"^signal.windows.kaiser beta=-\S+ accepts",
        # Beside an infinite part, NumPy allows the other part no rounding error.
        r"^(fft.\S+|stft) \w+=inf values: \[ *-?inf",
    ],
    "Memory": [r"^Tensor.resize\S* .* values: \[0.( 0.)?\]"],
    "`searchsorted`, `bucketize`": [r"^bucketize \S+=nan values"],
    "`poisson`, `binomial`": [
        r"^poisson 0=inf refuses",
        r"^binomial \d=(negative|huge|nan|inf) refuses",
    ],
    "`distributions`, Bessel functions and their kin": [
        r"^special.\w+_polynomial_\S+ (0=huge|1=(huge|nan|\d{13,})) values",
        r"^special.\w+_polynomial_\S+ \(.*(nan|inf|\d{13}).*\) values",
        r"^special.zeta 0=huge values",
        r"^_C._\w+_(log_prob|kl) [1-3]=(negative|huge|nan) (values|accepts)",
        r"^_C._gamma_log_prob (0=float64 kind|2=int64 values)",
        r"^(_sample_dirichlet 0=0-d|_C._standard_von_mises 0=bool) refuses",
    ],
    "`trapezoid`, `gradient`": [
        r"^gradient\S* (spacing.\d=0-d accepts|0=bool refuses|\S+=int64 values: \[.*(nan|inf))",
        r"^cumulative_trapezoid\S* (dx=(1e\+300|-?inf) values|1=deeper accepts)",
        r"^trapezoid\S* 0=empty refuses",
        r"^(cumulative_)?trapezoid \(int64\[(\d,)*0\].* kind",
    ],
    "`histogram`, `histogramdd`": [
        r"^histogram.* refuses: .*(rising edges|a weight of shape)",
        r"^(Tensor.)?histogram \(float32\S+\) values: \[0. 1.\] for \[1. 0.\]",
    ],
    "`sort`, `topk`, `kthvalue`, `median`, `mode`, `cummax`": [
        r"^(sort|topk|kthvalue|median)\S* 0=(int64|bool) values",
        r"^(sort|topk|kthvalue)\S* 0=overlapping values",
    ],
    "`linalg`": [
        r"=inf refuses: LinAlgError.*non-finite",
        r"^linalg.matrix_sqrth 0=negative refuses",
        r"^(linalg.solve_triangular\S*|lu_unpack) \d=(int64|bool|float64) refuses",
        r"^ormqr 1=(empty-last|shorter) accepts",
        r"^linalg.lstsq\S* 1=nan accepts",
        # The signs of vectors are free, and so is what a failed factorization leaves.
        r"^((Tensor.)?svd|\w+_lowrank|linalg.(eigh|cholesky_ex)) \(\S+\) values",
        # Rounding decides what singular, badly scaled or non-finite matrices give.
        r"^(linalg.)?cholesky 0=(inf|bool) accepts",
        r"^(linalg.(cholesky_ex|solve_ex|eigh)|qr) 0=(overlapping|bool) values",
        r"^(linalg.qr\S*|qr|geqrf) 0=nan values",
        r"^linalg.(eigvalsh|polar) 0=huge values",
        r"^linalg.matrix_power 1=\d{13,} values",
    ],
    "`add`, `sub`, `addcmul`, `addcdiv`": [r"^(Tensor.)?add \(bool\S+, \S+, (True|False)\) kind"],
    "More dtypes": [r"=(bool|int64) accepts: NotImplementedError", r"^mvlgamma 0=bool accepts"],
    "Losses": [
        r"^F.\w+(_loss|_entropy\w*) \S+=(int64|bool|float64) (accepts|kind)",
        r"_loss \(.*float64.* kind",
    ],
    "Fewer dtypes": [r"(_pool\dd|local_response_norm) 0=(int64|bool) refuses"],
    "More arguments": [
        r"^(prod|squeeze|eye|\S*logsumexp) 1=None accepts",
        r"=(1e\+300|1099511627776|4611686018427387904|-?922337203685477580\d) accepts",
        r"^(F.(embedding_bag|\w+_norm|scaled_\w+|multilabel_soft\w+)|take_along_dim)\S* "
        r"\S+=(empty\S*|0-d) accepts",
        r"^index_put (1=\(\)|2=deeper) accepts",
    ],
    "Stricter checks": [
        r"^(Tensor.random_|randint_like) .* refuses: .*holds exactly",
        r"^(take_along_dim|index_add|F.ctc_loss) .* refuses: .*(out of bounds|targets in)",
        r"^F.batch_norm\S* \d=deeper refuses",
        r"^F.cross_entropy\S* label_smoothing=(-|nan)\S* refuses",
        r"^F.\w+_loss 1=number refuses",
        r"^(F.scaled_dot\S*|adaptive_avg_pool1d) \S+=empty\S* refuses",
        r"^max_pool1d 2=\d{13,} refuses",
    ],
    "Huge and non-finite values": [
        r"(elu_?|norm) \(\S+, (nan|inf)\) values",
        r"=inf values: .*nan",
        r"^F.(\w+_norm|soft_margin_loss|grid_sample)\S* \d=huge values",
        r"^(F.scaled_dot\S*|F.multi_margin_loss|std_mean) \S+=nan values",
    ],
    "PyTorch's slips": [
        r"^(rsub|Tensor.__rtruediv__) \((int64|bool)\S+, float64\[\].* kind",
        r"(cross_entropy|soft_margin_loss) \(.*[\[,]0\]\S*\) values",
        r"^median\S* 0=overlapping values",
        r"^pixel_unshuffle 0=empty\S* kind",
        r"^unique_consecutive (\d=False|\(.*(True|False).*) kind",
        r"^F.multi_margin_loss all=empty values",
        r"^F.multilabel_soft_margin_loss 1=deeper values",
    ],
}


def unlisted(findings):
    listed = re.compile("|".join(pattern for group in DIFFERENCES.values() for pattern in group))
    return [finding for finding in findings if not listed.search(finding)]
