"""The parts of the estimators' docstrings that they share."""

import inspect
from typing import TypeVar

Estimator = TypeVar("Estimator", bound=type)

_NETWORK = """
    hidden_layer_sizes : int, sequence of int or "auto", default="auto"
        The width of each hidden layer, which the members share. "auto" is (128, 128)
        for one network, and (64, 64) for each of several members, or (48, 32) where
        rows times outputs are at most 20,000. Ignored with a `module`.
    activation : {"relu", "leaky_relu", "tanh", "logistic", "identity"}, default="relu"
        The activation of the hidden layers. Ignored with a `module`.
"""

_TRAINING = """
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The optimiser. "lbfgs" uses all rows at once, and ignores `batch_size`,
        `shuffle`, the learning rate, `early_stopping`, `n_iter_no_change`,
        `weight_decay`, `ema_decay` and `callbacks`.
    alpha : float, default=0.0001
        The L2 penalty on the weight matrices. It is divided by the batch's size.
    batch_size : int or "auto", default="auto"
        Rows a step. "auto" takes about 128, or the root of the rows if that is more.
    learning_rate : {"cosine", "constant", "invscaling", "adaptive"}, default="cosine"
        The schedule. "cosine" falls to zero over the fit or, in `partial_fit`, to a
        tenth. "invscaling" divides the rate by `t_ ** power_t`, and "adaptive" by 5
        at each stall of `fit`; both are constant unless `solver="sgd"`. Ignored if
        `callbacks` holds an `LRScheduler`.
    learning_rate_init : float, default=%(learning_rate_init)s
        The highest learning rate. It suits a rate that falls: at a constant one Adam
        ends with noisy weights, so lower it to 0.001.
    power_t : float, default=0.5
        The exponent of "invscaling". Ignored by the other schedules.
    max_iter : int or None, default=None
        The number of epochs, or of L-BFGS iterations, in all: the radius search and
        the schedule fit inside it. None takes a budget that is counted in steps, and
        never gives a `ConvergenceWarning`.
    shuffle : bool, default=True
        Whether to shuffle the rows in each epoch. Ignored if they fit one batch.
    random_state : int, RandomState instance or None, default=None
        Seeds the first weights, the splits, the shuffling and any perturbation.
    tol : float, default=0.0001
        Training stalls when the loss fails to improve by this much for
        `n_iter_no_change` epochs. A stall ends training, under "cosine" after that
        many more epochs in which the rate falls to zero. Ignored under "cosine" with
        `max_iter=None` and no early stopping. For L-BFGS it bounds the gradient.
    verbose : bool or int, default=False
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` continues from the last fit's weights, scaling and `b_M_`.
    momentum : float, default=0.9
        The momentum. Ignored unless `solver="sgd"`.
    nesterovs_momentum : bool, default=True
        Whether the momentum is Nesterov's. Ignored unless `solver="sgd"`.
    early_stopping : bool, default=False
        Whether to judge stalls by `loss` on validation rows, and to keep the best
        epoch. Ignored by `partial_fit`.
    validation_fraction : float, default=0.1
        The share of rows held out for early stopping, or for callbacks that need
        validation rows. Ignored without those, and when `fit` gets `X_val`.
    beta_1 : float, default=0.9
        The decay of Adam's mean gradient. Ignored by the other solvers.
    beta_2 : float, default=0.98
        The decay of Adam's mean squared gradient. Ignored by the other solvers.
    epsilon : float, default=1e-8
        Adam's guard against division by zero. Ignored by the other solvers.
    n_iter_no_change : int or inf, default=10
        See `tol`, and ignored when that is.
    max_fun : int, default=15000
        The most evaluations of the loss. Ignored unless `solver="lbfgs"`.
    b_M : float, "auto" or None, default="auto"
        The radius of the Frobenius ball onto which each weight matrix is projected
        after every update. None leaves the weights free. "auto" widens the ball while
        held-out rows gain from it; for a `module` with normalisation layers it is None.
        With several members, it bounds the one network that they make up.
    weight_decay : float, default=0.0
        Each step multiplies the weight matrices by `1 - rate * weight_decay`.
    ema_decay : float or None, default=None
        If set, predict with a moving average of the weights that has this decay.
    callbacks : list of skorch callbacks or None, default=None
        Training uses shallow copies, which go on across `partial_fit` calls and warm
        starts. They see the final fit, on the scaled data, and not the radius search.
    device : str or torch.device, default="auto"
        Where to train. "auto" takes a CUDA device, if one works, for a large `module`
        on dense data. The built-in network stays on the CPU.
    n_jobs : int or None, default=None
        The threads that train the members. None takes the physical cores, within the
        limits of joblib and threadpoolctl, and -1 all cores. The model is the same.
    standardize : bool, default=True
        Whether to scale each column, or an image's channel, by its median and a
        robust spread, fill blanks, and let Adam learn each input's weight in the
        MLP. A regressor also scales y, by its median and median deviation ("poisson"
        and "tweedie" by its mean alone). False feeds the network what you pass.
    clip_inputs : float or None, default=3.0
        Where scaled inputs saturate, smoothly. It tames wild cells and flattens
        extrapolation. Ignored with `standardize=False`.
    encoding_bins : int, "auto", "mixed" or None, default=%(encoding_bins)s
        Besides each scaled column, the MLP reads this many ramps, which rise between
        the column's quantiles. "auto" takes up to 64: fewer for few rows or many
        columns, and none past 128 columns or, in a blend, 512. "mixed" is "auto", but
        None for a single kind of member on a table of numbers alone. Ignored with
        `standardize=False` or a `module`.
    fit_intercept : bool, default=True
        Whether the layers have biases. Ignored with a `module`.
    module : torch.nn.Module, object with a `build` method, or None, default=None
        Your own network in place of the MLP. It is copied, never changed.
        `build(input_shape, n_outputs)` must return a new module, as
        :class:`WideResNet` does. X may then have more than two dimensions.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        The names, positions or mask of further columns that hold codes, such as a
        postcode. Columns of text and of a categorical dtype need no mention. None
        judges a categorical dtype by its cells, so that integers count as numbers.
    column_kinds : dict or None, default=None
        Overrules how columns are read. It maps a name or a position to "number",
        "category", "text", "date", "ignored", or a date format such as "%%d/%%m/%%y".
    n_members : int or "auto", default="auto"
        How many networks are averaged. Each is blind to one fold of the rows, which
        then judge it. "auto" is 5, or the number of folds in `cv`, for each of up to
        three kinds, unless `b_M`, `max_iter` or `learning_rate` is stated. It is 1 with
        stated `hidden_layer_sizes`, a `module`, callbacks, early stopping or L-BFGS, in
        a first `partial_fit`, and on under 50 distinct rows.
    cv : int, splitter, iterable of index pairs or None, default=None
        Which rows are held out to choose the radius and to measure the noise. If the
        splits do not hold each row out once, as those of `TimeSeriesSplit` do not, the
        model then learns from all rows. None deals random folds. Ignored on under 50
        distinct rows, and by `partial_fit` and warm starts.
    monotonic_cst : dict, array-like of shape (n_features,) or None, default=None
        1 for a column with which the prediction must never fall, -1 for one with which
        it must never rise, and 0 for a free one. A dict takes names or positions, and
        leaves the other columns free. It holds for every row, however far from the
        training data. With two classes it is about the second's probability. It needs
        numbers, durations or an ordered dtype, the built-in MLP, and at most two
        classes.
"""

_ATTRIBUTES = """
    b_M_ : float or None
        The radius used.
    column_kinds_ : ndarray of shape (`n_features_in_`,)
        How each column is read: "number", "category", "text", "date" or "ignored".
    column_readings_ : ndarray of shape (`n_features_in_`,)
        In words, each column's format and any second reading, or "" for a plain one.
    feature_importances_ : ndarray of shape (`n_features_in_`,)
        Each column's mean absolute share in :func:`explain`, over rows that are spread
        as in training. They add up to 1, and are computed on first use.
    n_members_ : int
        The number of members.
    hidden_layer_sizes_ : tuple of int or None
        The widths of the members joined. None with a `module`.
    coefs_ : list of ndarray of shape (fan_in, fan_out)
        Copies of the weight matrices, with any members joined. The first acts on the
        scaled columns of `encode`, then on the indicators of blanks, then on the
        ramps.
    intercepts_ : list of ndarray of shape (fan_out,)
        Copies of the biases, or zeros.
    input_center_ : ndarray of shape (`n_features_in_`,)
        What is subtracted from each column, or NaN if it is not a number.
    input_scale_ : ndarray of shape (`n_features_in_`,)
        What each column is then divided by, or NaN.
    net_ : skorch.NeuralNet
        The fitted net, from scaled inputs to scaled outputs. It is built on first use.
    loss_ : float
        The last training loss, on the scaled data and with the L2 penalty.
    loss_curve_ : list of float
        The training loss of each iteration, the radius search included.
    best_loss_ : float or None
        The least training loss. None after early stopping.
    validation_scores_ : list of float or None
        Minus the validation loss of each epoch after the radius search or, for members
        on their own budget, of each stage. None without validation rows.
    best_validation_score_ : float or None
        The highest of the last fit's `validation_scores_`.
    n_iter_ : int
        The iterations of the last call, the radius search included.
    t_ : int
        The number of rows trained on, counted again in each iteration.
    n_layers_ : int
        The number of layers, with the input and the output.
    n_outputs_ : int
        The number of outputs.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The column names, if X had names that are all strings.
"""


def with_shared_docs(estimator: Estimator) -> Estimator:
    """Fill the placeholders in an estimator's docstring."""
    defaults = {
        name: repr(getattr(estimator, name))
        for name in ("encoding_bins", "learning_rate_init")
    }
    parts = {
        "network": _NETWORK,
        "training": _TRAINING % defaults,
        "attributes": _ATTRIBUTES,
    }
    text = inspect.cleandoc(estimator.__doc__ or "")
    estimator.__doc__ = text % {
        name: inspect.cleandoc(part) for name, part in parts.items()
    }
    return estimator
