"""The two lessons, as tables of steps."""

from functools import partial

from workbench.explanation import common_vectors as dcv
from workbench.explanation import comparisons
from workbench.explanation import independent_components as ica
from workbench.explanation import kernel_methods as kernel
from workbench.explanation.steps import Step

_HE, _YIN = "He, Zhao and Zou (2006)", "Yin et al. (2005)"
_KERNEL = "kernel", "gamma_scale", "degree"
_PERSON, _COMPONENTS = ("person_count", "person"), ("person_count", "component_count")
_RECIPE, _SOURCES = ("person_count", "features", *_KERNEL), _COMPONENTS + _KERNEL
_AMARI = (
    r"\frac{1}{2m(m-1)} \sum_{ij} \left(\frac{|P_{ij}|}{\max_k |P_{ik}|} + "
    r"\frac{|P_{ij}|}{\max_k |P_{kj}|}\right) - \frac{1}{m-1}",
    "The Amari distance of P = WA; 0 is perfect separation",
)

# fmt: off
DISCRIMINANT_STEPS = (
    Step("DCV: differences", dcv.explain_differences, "dcv", _PERSON,
         "Subtract a person's first image from their others. Identity cancels, and what is left is "
         "pose, expression and lighting. Q is an orthonormal basis of all these differences.",
         r"\mathbf{b}_k^i = \mathbf{x}_{k+1}^i - \mathbf{x}_1^i",
         f"{_HE}, algorithm 2, steps 1 and 2"),
    Step("DCV: common vector", dcv.explain_decomposition, "dcv", _PERSON,
         "Remove from an image its projection on Q. Whichever training image of a person you "
         "start from, the same remainder is left: that person's common vector.",
         r"\mathbf{x}_{\mathrm{com}}^i = \mathbf{x}_m^i - \mathbf{Q}\mathbf{Q}^T \mathbf{x}_m^i",
         f"{_HE}, equation 5"),
    Step("DCV: discriminants", dcv.explain_discriminants, "dcv", ("person_count",),
         "Orthonormalise the differences between the common vectors into the columns of W. "
         "Projecting on W keeps all that separates the people and none of their own variation.",
         r"\mathbf{\Omega}_i = \mathbf{W}_{\mathrm{opt}}^T \mathbf{x}_m^i", f"{_HE}, equation 6"),
    Step("Why KDCV: null space", comparisons.explain_null_space, "kdcv", (),
         "The differences of M images of C people use up M − C of the d pixel dimensions, and DCV "
         "works in what is left. A kernel's feature space has far more dimensions.",
         r"\dim\,\mathrm{null}(\mathbf{S}_w) = d - (M - C)", f"Follows from {_HE}, section 2"),
    Step("Why KDCV: curves", comparisons.explain_decision_regions, "kdcv", _KERNEL,
         "DCV is linear, so the borders between its classes are straight. KDCV's are straight in "
         "the kernel's feature space, and curved in the input space.",
         r"k(\mathbf{x}, \mathbf{y}) = \langle \Phi(\mathbf{x}), \Phi(\mathbf{y}) \rangle",
         f"{_HE}, section 3"),
    Step("KDCV: kernel matrix", kernel.explain_kernel_matrix, "kdcv", _RECIPE,
         "The kernel gives the inner product of two images in a space that is never built. Sorted "
         "by person, similar images form blocks on the diagonal.",
         r"K_{ij} = k(\mathbf{x}_i, \mathbf{x}_j)", f"{_HE}, section 3; its k is polynomial"),
    Step("KDCV: common vector", kernel.explain_common_vectors, "kdcv", _RECIPE,
         "As in DCV, remove each image's part in the span B of the within-person differences. "
         "That needs only inner products, so the kernel matrix is enough.",
         r"\Phi(\mathbf{x}_{\mathrm{com}}^i) = \Phi(\mathbf{x}_1^i) - "
         r"\mathbf{B}_\phi \mathbf{K}_B^{-1} \mathbf{B}_\phi^T \Phi(\mathbf{x}_1^i)",
         f"{_HE}, equations 18 to 21"),
    Step("KDCV: Cholesky", kernel.explain_cholesky_factor, "kdcv", _RECIPE,
         "Gram-Schmidt cannot run on vectors that are never built. The Cholesky factor R of their "
         "kernel matrix gives the same orthonormal discriminants W.",
         r"\mathbf{K}_{\mathrm{com}} = \mathbf{R}^T \mathbf{R}, \quad \mathbf{W}_\phi = "
         r"\mathbf{B}_{\mathrm{com}}^\phi \mathbf{R}^{-1}", f"{_HE}, equations 25 and 26"),
    Step("KPCA+LDA: PCA", kernel.explain_kernel_pca, "kpca-lda", _RECIPE,
         "The eigenvectors of the centred kernel matrix give every image explicit coordinates. "
         "They are ordered by variance, and take no account of who is who.",
         r"\tilde{\mathbf{K}} \mathbf{u}_j = \lambda_j \mathbf{u}_j, \quad "
         r"y_j = \mathbf{u}_j^T \tilde{\mathbf{k}}(\mathbf{x}) / \sqrt{\lambda_j}",
         "Kernel PCA; the method is by Yang, Jin and Yang (2004)"),
    Step("KPCA+LDA: Fisher", kernel.explain_fisher_criterion, "kpca-lda", _RECIPE,
         "Combine those components into the directions whose variance lies between people rather "
         "than within them. The denominator is the total scatter, which is invertible.",
         r"J(\mathbf{w}) = \dfrac{\mathbf{w}^T \mathbf{S}_b \mathbf{w}}{\mathbf{w}^T \mathbf{S}_t "
         r"\mathbf{w}}, \quad \mathbf{S}_t = \mathbf{S}_b + \mathbf{S}_w",
         f"{_HE}, equation 3 and section 5"),
    Step("Matching", partial(comparisons.compare_spaces, ("dcv", "kdcv", "kpca-lda")), "kdcv",
         ("person_count", "features"),
         "Each person's training images now lie on one point. The paper names a new image after "
         "the nearest point; a recipe with the decision Score takes the largest label score.",
         r"c = \arg\min_i\,\Vert \mathbf{\Omega}_{\mathrm{test}} - \mathbf{\Omega}_i \Vert",
         f"{_HE}, equations 8 and 30"),
)
COMPONENT_STEPS = (
    Step("Mixture", ica.explain_mixture, "ica", _COMPONENTS,
         "Assume that every face X is a weighted sum of the same few source images S, whose pixel "
         "values are statistically independent. Only the weights A differ between faces.",
         r"\mathbf{X} = \mathbf{A}\mathbf{S}, \quad \tilde{\mathbf{S}} = \mathbf{W}\mathbf{X}",
         f"{_YIN}, equations 1 and 2"),
    Step("Whitening", ica.explain_whitening, "ica", _COMPONENTS,
         "Principal components of unit variance are uncorrelated, and stay so under any rotation. "
         "But uncorrelated is not independent: each still covers the whole face.",
         r"\mathbf{X}_1 = \mathbf{M}\mathbf{X}, \quad E(\mathbf{X}_1 \mathbf{X}_1^T) = \mathbf{I}",
         f"{_YIN}, equations 3 and 4"),
    Step("Why ICA", partial(comparisons.explain_separation, ("ica",), 1), "ica", (),
         "Mix two known sources, and try to recover them. Whitening restores the shape of their "
         "cloud, but leaves it turned by an arbitrary angle. ICA looks for that angle.", *_AMARI),
    Step("ICA: rotation", partial(ica.explain_rotation, "ica"), "ica", _COMPONENTS,
         "A sum of independent sources is more Gaussian than each. So FastICA repeats this update "
         "from a random rotation, keeping it orthonormal, to make each component less Gaussian.",
         r"\mathbf{w} \leftarrow E\{\mathbf{x}\,g(\mathbf{w}^T\mathbf{x})\} - "
         r"E\{g'(\mathbf{w}^T\mathbf{x})\}\,\mathbf{w}", f"{_YIN}, section 1, for whitened data"),
    Step("Why KICA", partial(comparisons.explain_separation, ("ica", "kica"), 4), "kica", _KERNEL,
         "FastICA tests for Gaussianity with one fixed function, g = tanh. These skewed sources "
         "are chosen to pass that test. A kernel tests many functions at once.", *_AMARI),
    Step("KICA: rotation", partial(ica.explain_rotation, "kica"), "kica", _SOURCES,
         "Rotate until no nonlinear function of one component predicts another. KICA descends this "
         "contrast from FastICA's result, by L-BFGS where the paper has steepest descent.",
         r"C(\mathbf{W}) = -\frac{1}{2} \log\,(\det \mathcal{K} / \det \mathcal{D})",
         f"{_YIN}, section 2, step 3 and equation 8"),
    Step("Basis images", ica.explain_basis_images, "kica", _SOURCES,
         "The rotated components are the basis images. They are filters: each feature of an image "
         "is its inner product with one of them.",
         r"\mathbf{X}_{\mathrm{ICA}} = \mathbf{S}\mathbf{X}^T", f"{_YIN}, equation 6"),
    Step("Matching", partial(comparisons.compare_spaces, ("ica", "kica")), "kica", _SOURCES,
         "A new image is named after the training image whose features correlate best with its "
         "own. ICA and KICA differ only by a rotation, so on faces they score about the same.",
         r"c = \arg\max_j\,\mathrm{corr}(\mathbf{S}\mathbf{x}_{\mathrm{test}},\,"
         r"\mathbf{S}\mathbf{x}_j)", f"{_YIN}, section 1"),
)
# fmt: on
