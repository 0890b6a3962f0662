"""Each transform, as one from a function of a vector to another such function."""

TRANSFORMS = {
    "grad": lambda fw, f: fw.func.grad(lambda x: f(x).square().sum()),
    "jvp": lambda fw, f: lambda x: fw.func.jvp(f, (x,), (x.cos(),))[1],
    "vmap": lambda fw, f: lambda x: fw.func.vmap(f, 1)(fw.stack([x, x / 2], 1)).prod(0),
    "jacrev": lambda fw, f: lambda x: fw.func.jacrev(f)(x).sum(0),
    "jacfwd": lambda fw, f: lambda x: fw.func.jacfwd(f)(x).sum(0),
}
