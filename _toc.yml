# `halolib build` adds the case studies under book/case_studies, and the API's pages under
# book/reference/api.
format: jb-book
root: book/index
parts:
  - caption: Data
    numbered: 1
    chapters:
      - file: notebooks/data/groups
      - file: notebooks/data/shapes
      - file: notebooks/data/mocks
  - caption: Lensing model
    numbered: 1
    chapters:
      - file: notebooks/lensing_model/lensing_model
  - caption: Likelihood
    numbered: 1
    chapters:
      - file: notebooks/likelihood/likelihood
      - file: notebooks/likelihood/stacked_profiles
  - caption: Systematics
    numbered: 1
    chapters:
      - file: notebooks/systematics/random_catalogues
      - file: notebooks/systematics/contamination
      - file: notebooks/systematics/marginal_likelihood
  - caption: Estimators
    numbered: 1
    chapters:
      - file: notebooks/estimators/scaling_relations
      - file: notebooks/estimators/lensing_estimators
      - file: notebooks/estimators/virial_mass
      - file: notebooks/estimators/stellar_mass_proxy
      - file: notebooks/estimators/recommended_mass
      - file: notebooks/estimators/estimators_compared
  - caption: Applications
    numbered: 1
    chapters:
      - file: notebooks/applications/gama_kids
      - file: notebooks/applications/mass_to_light
      - file: notebooks/applications/stellar_halo_relation
      - file: notebooks/applications/halo_mass_function
      - file: notebooks/applications/quenching
      - file: notebooks/applications/clusters
      - file: notebooks/applications/your_catalogue
      - file: notebooks/applications/forecast
  - caption: Going further
    chapters:
      - file: book/conclusions
      - file: book/case_studies
      - file: book/install
      - file: book/kids
      - file: book/teaching
      - file: book/contributing
  - caption: Reference
    chapters:
      - file: book/reference/glossary
      - file: book/reference/commands
      - file: book/reference/formats
      - file: book/reference/shear_surveys
      - file: book/reference/finding
      - file: book/reference/estimators
      - file: book/reference/lensing
      - file: book/reference/fits
      - file: book/reference/api
      - file: book/reference/data
      - file: book/reference/map
      - file: book/reference/errata
      - file: book/reference/validation
      - file: book/reference/limits
      - file: book/reference/performance
      - file: book/bibliography
