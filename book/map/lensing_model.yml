items:
- item: Han Eq. 13
  status: reproduced
  section: Many lenses
  what: A source's shape from all the lenses
  function: halolib.lensing.field.shear_field
  test: tests/lensing/test_simulate.py::test_simulated_shapes_match_galsim
- item: Han Eq. 14
  status: reproduced
  section: A halo with one parameter
  what: The concentration of Duffy et al.
  function: halolib.halos.duffy_concentration
  test: tests/test_halos.py::test_radius_and_concentration_match_colossus
- item: Han Eq. 15
  status: reproduced
  section: From mass to shear
  what: A round lens has no cross shear
  function: halolib.lensing.field.shear_field
  test: tests/lensing/test_simulate.py::test_simulated_shapes_match_galsim
- item: Han Eq. 16
  status: reproduced
  section: From mass to shear
  what: The tangential shear
  function: halolib.lensing.nfw.NFW.excess_surface_density
  test: tests/lensing/test_nfw.py::test_profile_and_critical_density_match_clmm
- item: Han Eq. 17
  status: reproduced
  section: From mass to shear
  what: The critical surface density
  function: halolib.lensing.efficiency.critical_surface_density
  test: tests/lensing/test_nfw.py::test_profile_and_critical_density_match_clmm
errata:
- where: Han 3.2
  kind: choice
  what: Distances come from a fitting formula that is good to 1%.
  choice: We tabulate astropy's.
  test: tests/test_cosmology.py::test_distances_match_astropy
- where: Han 3.2
  kind: choice
  what: In floating point, the closed form of the NFW profile is off by tens of per cent within $10^{-9}$
    of $x = 1$, and at $x = 10^{-5}$. This is no fault of the paper.
  choice: Series stand in at both places.
  test: tests/lensing/test_nfw.py::test_profile_matches_mpmath_at_all_radii_and_around_the_scale_radius
