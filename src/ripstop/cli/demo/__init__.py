"""`ripstop demo`: the vortex street behind a cylinder, by the lattice-Boltzmann method."""
