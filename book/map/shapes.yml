items:
- item: Han Eq. 3
  status: reproduced
  section: Two numbers for an ellipse
  what: The distortion of an ellipse
  function: halolib.lensing.shapes.distortion
  test: tests/lensing/test_shapes.py::test_distortion_and_shearing_match_galsim
- item: Han Eq. 4
  status: reproduced
  section: Turning the axes
  what: A shape in turned axes
  function: halolib.lensing.shapes.in_rotated_frame
  test: tests/lensing/test_shapes.py::test_turning_the_frame_turns_the_galaxy_back
- item: Han Eq. 5
  status: reproduced
  section: Turning the axes
  what: The rotation matrix
  function: halolib.lensing.shapes.in_rotated_frame
  test: tests/lensing/test_shapes.py::test_turning_the_frame_turns_the_galaxy_back
- item: Han Eq. 6
  status: reproduced
  section: The response to a shear
  what: The response of one galaxy to a shear
  function: halolib.lensing.shapes.sheared
  test: tests/lensing/test_shapes.py::test_distortion_and_shearing_match_galsim
- item: Han Eq. 7
  status: reproduced
  section: The response to a shear
  what: The mean distortion under a shear
  function: halolib.lensing.simulate.lens_sources
  test: tests/lensing/test_shapes.py::test_mean_distortion_is_twice_the_responsivity_times_the_shear
- item: Han Eq. 8
  status: reproduced
  section: The response to a shear
  what: The responsivity
  function: halolib.catalogues.response.calibrated_arrays
  test: tests/lensing/test_shapes.py::test_mean_distortion_is_twice_the_responsivity_times_the_shear
- item: Han Eq. 38
  status: reproduced
  section: Through the atmosphere
  what: The image, with the PSF split into a Gaussian and a residual
  test: tests/lensing/test_shapes.py::test_the_chapters_regaussianisation_gives_the_image_of_a_gaussian_psf
- item: Han Eq. 39
  status: reproduced
  section: Through the atmosphere
  what: The re-Gaussianised image
  test: tests/lensing/test_shapes.py::test_the_chapters_regaussianisation_gives_the_image_of_a_gaussian_psf
errata:
- where: Han Eq. 5
  kind: slip
  what: As printed, $R(\theta)$ gives Eq. 13 the opposite sign of $\chi_2$ from Eq. 3. A simulation made
    with the same code never notices, and real data lose their signal.
  choice: We follow Eq. 3. With $x$ east, $\hat\chi_1 + i\hat\chi_2 = -2\mathcal{R}\gamma_t e^{2i\phi}$,
    where $\phi$ runs from east towards north at the source.
  test:
  - tests/lensing/test_likelihood.py::test_galsim_shapes_give_back_their_mass
  - tests/lensing/test_cosmos.py::test_the_wrong_axis_loses_the_real_signal
